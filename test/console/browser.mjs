import { chromium } from 'playwright-core'
import { findProgram } from '../support/servers.mjs'

export const VIEWPORTS = { desktop: { width: 1280, height: 800 }, phone: { width: 375, height: 740 } }

/** The Chromium on PATH, told to make no requests of its own. */
export function launchBrowser() {
  const executablePath =
    findProgram('chromium') ?? findProgram('chromium-browser') ?? findProgram('google-chrome')
  if (!executablePath) throw new Error('There is no chromium on PATH. On Debian: apt-get install chromium')
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--no-first-run',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
  ]
  return chromium.launch({ executablePath, args })
}

export async function signIn(page, key) {
  await page.getByLabel('API key or access token').fill(key)
  await page.getByRole('button', { name: 'Sign in' }).click()
  await page.getByRole('navigation', { name: 'Sections' }).waitFor()
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: typeof name === 'string' })

/** Waits until the text is on show. */
export const see = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor()

/** The first changed row in `scope`, as `{ field: [before, after] }`. */
export async function diffOf(scope) {
  const diff = scope.locator('.diff').first()
  await diff.waitFor()
  const read = (rows) =>
    rows.map((row) => [
      row.querySelector('dt').textContent,
      [...row.querySelectorAll('dd .text, dd .absent')].map((value) => value.textContent),
    ])
  return Object.fromEntries(await diff.locator('> div').evaluateAll(read))
}
