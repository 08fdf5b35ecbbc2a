// Drives the built console in Chromium. Usage: run.mjs [--only TEXT] [--screenshots DIR]
import assert from 'node:assert/strict'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { build } from 'vite'
import { launchBrowser, signIn, VIEWPORTS } from './browser.mjs'

/** Well over the 25 s that the console may wait between polls on a slow machine. */
const TIMEOUT_MS = 90_000

const { values: options } = parseArgs({
  options: { only: { type: 'string', default: '' }, screenshots: { type: 'string' } },
})
await build({ root: fileURLToPath(new URL('../../console', import.meta.url)), logLevel: 'warn' })
const { startDesk } = await import('./desk.mjs')
const suites = [
  await import('./approvals.mjs'),
  await import('./investigation.mjs'),
  await import('./administration.mjs'),
  await import('./every-page.mjs'),
]
const tests = suites
  .flatMap((suite) => Object.entries(suite.tests))
  .filter(([name]) => name.includes(options.only))

const browser = await launchBrowser()
const desk = await startDesk()

/** Gives a test pages of its own, and fails it for any script error, policy violation or outside request. */
async function runTest(test) {
  const faults = []
  async function open(hash, { key = 'sk-maria', size = 'desktop', url = desk.url, ...context } = {}) {
    const page = await browser.newPage({ viewport: VIEWPORTS[size], locale: 'en-US', ...context })
    page.setDefaultTimeout(TIMEOUT_MS)
    page.on('pageerror', (error) => faults.push(error.message))
    page.on(
      'console',
      (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    )
    page.on(
      'request',
      (request) => request.url().startsWith(url) || faults.push(`Requested ${request.url()}`),
    )
    await page.goto(`${url}/console/${hash}`)
    if (key) await signIn(page, key)
    return page
  }
  try {
    await test({ desk, open, screenshots: options.screenshots })
    assert.deepEqual(faults, [])
  } finally {
    await Promise.all(browser.contexts().map((context) => context.close()))
  }
}

let failed = 0
try {
  for (const [name, test] of tests) {
    try {
      await runTest(test)
      console.log(`ok    ${name}`)
    } catch (error) {
      failed++
      console.log(`FAIL  ${name}\n${error.stack}`)
    }
  }
} finally {
  await browser.close()
  await desk.close()
}
console.log(`${tests.length - failed} passed, ${failed} failed`)
process.exitCode = failed > 0 || tests.length === 0 ? 1 : 0
