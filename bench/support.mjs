import { randomBytes } from 'node:crypto'
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { runSql, startPostgres } from '../test/support/servers.mjs'

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b)
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2
}

export async function timeMs(work) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** The median of three runs of each, then the slowest of those. */
export async function slowestMs(works) {
  const medians = []
  for (const work of works) medians.push(median([await timeMs(work), await timeMs(work), await timeMs(work)]))
  return Math.max(...medians)
}

/** A new temporary project with these object files. */
export async function writeObjects(objects) {
  const schemaDir = await mkdtemp(join(tmpdir(), 'weave-bench-'))
  for (const object of objects) {
    await mkdir(join(schemaDir, 'objects', object.name), { recursive: true })
    await writeFile(join(schemaDir, 'objects', object.name, 'schema.json'), JSON.stringify(object))
  }
  return schemaDir
}

export const figure = (value) =>
  typeof value === 'number' ? value.toLocaleString('en-US', { maximumSignificantDigits: 3 }) : (value ?? '')

export function printTable(heads, rows) {
  const line = (cells) => console.log(`| ${cells.join(' | ')} |`)
  line(heads)
  line(heads.map(() => '---'))
  for (const row of rows) line(row.map(figure))
}

/** A new server stalls commits whenever it makes a WAL file. One that has run for a while reuses them, so ours does. */
async function startSeasonedPostgres() {
  const server = await startPostgres({ settings: { min_wal_size: '1GB' } })
  const configure = async (change) => {
    await runSql(server.url, `ALTER SYSTEM ${change}`)
    await runSql(server.url, 'SELECT pg_reload_conf()')
  }
  // A checkpoint on the way would have files reused before all 64 were made.
  await configure("SET max_wal_size = '4GB'")
  await runSql(
    server.url,
    "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal() FROM generate_series(1, 64)",
  )
  await configure('RESET max_wal_size')
  await runSql(server.url, 'CHECKPOINT')
  return server
}

/** A PostgreSQL of our own with its default, durable settings, unless DATABASE_URL names a server to use. */
export async function openServer() {
  const own = process.env.DATABASE_URL ? undefined : await startSeasonedPostgres()
  const adminUrl = own?.url ?? process.env.DATABASE_URL
  return {
    /** Runs `work` on a new, empty database. */
    async withDatabase(work) {
      const name = `weave_bench_${randomBytes(6).toString('hex')}`
      await runSql(adminUrl, `CREATE DATABASE ${name}`)
      try {
        return await work(Object.assign(new URL(adminUrl), { pathname: name }).href)
      } finally {
        await runSql(adminUrl, `DROP DATABASE ${name} WITH (FORCE)`)
      }
    },
    stop: async () => own?.stop(),
  }
}
