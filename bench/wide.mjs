// Every other feature, each beside its plain-SQL cost where it has one. Usage: wide.mjs [--quick] [topic…]
import { readdirSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { openServer, printTable } from './support.mjs'

const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true })
const folder = new URL('wide/', import.meta.url)
const all = readdirSync(folder).flatMap((name) => /^([a-z-]+)\.mjs$/.exec(name)?.[1] ?? [])

const postgres = await openServer()
try {
  for (const topic of positionals.length > 0 ? positionals : all) {
    const { default: measure } = await import(new URL(`${topic}.mjs`, folder))
    const rows = await postgres.withDatabase((databaseUrl) =>
      measure({ databaseUrl, quick: values.quick ?? false }),
    )
    console.log(`\n### ${topic}\n`)
    printTable(
      ['Work', 'Measured', 'Unit', 'Plain SQL', 'Times that', 'Target'],
      rows.map(({ name, value, unit, floor, target }) => [
        name,
        value,
        unit,
        floor,
        floor && value / floor,
        target,
      ]),
    )
  }
} finally {
  await postgres.stop()
}
