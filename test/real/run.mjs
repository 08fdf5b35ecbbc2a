// Checks the built package against Chinook and Pagila, two public sample databases. Usage: run.mjs DIR
import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { checkEveryRow } from './every-row.mjs'
import { askQuestions } from './questions.mjs'
import { withSample } from './sample.mjs'
import { checkSupportRep } from './support-rep.mjs'

const serverUrl = process.env.TEST_DATABASE_URL || process.env.DATABASE_URL
const folder = resolve(process.env.INIT_CWD ?? '.', process.argv[2] ?? '')
const SAMPLES = ['chinook', 'pagila']

if (!serverUrl || !SAMPLES.every((name) => existsSync(join(folder, name)))) {
  console.error(
    'Usage: npm run test:real -- DIR, where DIR holds chinook/ and pagila/ with their .sql files.',
  )
  console.error('TEST_DATABASE_URL (or DATABASE_URL) must name a server on which it may create databases.')
  process.exit(2)
}

const counts = { passed: 0, failed: 0 }

function fail(name, error) {
  counts.failed++
  console.log(`FAIL ${name}\n${String(error.stack ?? error).slice(0, 3_000)}`)
}

for (const name of SAMPLES) {
  async function check(title, work) {
    try {
      await work()
      counts.passed++
      console.log(`ok   ${name}: ${title}`)
    } catch (error) {
      fail(`${name}: ${title}`, error)
    }
  }
  await withSample({ name, folder: join(folder, name), serverUrl }, async (sample) => {
    await checkEveryRow(sample, check)
    await askQuestions(sample, check)
    if (name === 'chinook') await checkSupportRep(sample, check)
  }).catch((error) => fail(name, error))
}

console.log(`${counts.passed} passed, ${counts.failed} failed`)
process.exitCode = counts.failed > 0 ? 1 : 0
