// toolweave, with governance on, beside its fastest peers. Needs wrk. See docs/performance.md.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { runSql } from '../test/support/servers.mjs'
import { SCHEMA } from './peers/data.mjs'
import { load } from './peers/load.mjs'
import { startSdk, startToolbox, startToolweave } from './peers/servers.mjs'
import { figure, median, openServer, printTable } from './support.mjs'

const { values: options } = parseArgs({
  options: {
    seconds: { type: 'string', default: '4' },
    rounds: { type: 'string', default: '5' },
    only: { type: 'string', default: '' },
    soak: { type: 'string', default: '0' },
  },
})

const CASES = [
  { name: 'Get by id', work: 'get' },
  { name: 'Get by id, 100 subjects', work: 'get', subjects: 100 },
  { name: 'Search, 50 rows', work: 'search' },
  { name: 'Search, 100 subjects', work: 'search', subjects: 100 },
  { name: 'Audited update', work: 'update' },
  { name: 'Audited update, 100 subjects', work: 'update', subjects: 100 },
  { name: 'Audited update, one connection', work: 'update', connections: 1 },
  { name: 'Custom tool', work: 'refund' },
  { name: 'Custom tool, 100 subjects', work: 'refund', subjects: 100 },
].filter(({ name }) => new RegExp(options.only, 'i').test(name))

const scratch = mkdtempSync(join(tmpdir(), 'weave-bench-'))
const file = join(scratch, 'requests')

/** One run, with its audit events counted: those of every call, and at most those still in flight besides. */
async function measure(databaseUrl, server, workload) {
  const [{ last }] = await runSql(databaseUrl, `SELECT coalesce(max(id), 0) AS last FROM ${server.audit}`)
  const result = await load(server, { file, ...workload })
  const megabytes = server.megabytes()
  // Lets background sealing end, so that it is never charged to the peer's run.
  await sleep(1_500)
  const [{ count }] = await runSql(databaseUrl, `SELECT count(*) FROM ${server.audit} WHERE id > ${last}`)
  const each = server.events[workload.work]
  if (count < result.calls * each || count > (result.calls + 32) * each) {
    throw new Error(`${server.name} left ${count} audit events for ${result.calls} ${workload.work} calls`)
  }
  return { ...result, megabytes }
}

async function compare(databaseUrl, ours, peer, workload) {
  const runs = new Map([ours, peer].map((server) => [server, []]))
  for (const server of runs.keys()) await measure(databaseUrl, server, { ...workload, seconds: 2 })
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const server of round % 2 ? [peer, ours] : [ours, peer]) {
      await runSql(databaseUrl, 'VACUUM ticket')
      runs.get(server).push(await measure(databaseUrl, server, { ...workload, seconds: options.seconds }))
    }
  }
  const [us, them] = [...runs.values()].map(
    (results) => (key) => median(results.map((result) => result[key])),
  )
  const pair = (key) => `${figure(us(key))} / ${figure(them(key))}`
  return [
    workload.name,
    peer.name,
    us('rate'),
    them('rate'),
    (us('rate') / them('rate')).toFixed(2),
    pair('p50Ms'),
    pair('p99Ms'),
    pair('megabytes'),
  ]
}

async function timeStart(start) {
  const times = []
  for (let run = 0; run < 7; run++) {
    const server = await start()
    times.push(server.startMs)
    await server.stop()
  }
  return figure(median(times))
}

/** Memory after each minute of load, the four kinds of call taking turns. */
async function soak(ours, minutes) {
  for (let minute = 1; minute <= minutes; minute++) {
    for (const work of Object.keys(ours.calls)) await load(ours, { file, work, subjects: 100, seconds: 15 })
    console.log(`Minute ${minute}: ${figure(ours.megabytes())} MB`)
  }
}

async function run(databaseUrl) {
  await runSql(databaseUrl, SCHEMA)
  await runSql(databaseUrl, 'VACUUM ANALYZE')
  const starters = [startToolweave, startToolbox, startSdk].map((start) => () => start(databaseUrl, scratch))
  const [ours, ...peers] = await Promise.all(starters.map((start) => start()))
  try {
    if (options.soak !== '0') return await soak(ours, Number(options.soak))
    const rows = []
    for (const workload of CASES) {
      console.error(`${workload.name} …`)
      rows.push(
        await compare(
          databaseUrl,
          ours,
          peers.find(({ calls }) => calls[workload.work]),
          workload,
        ),
      )
    }
    printTable(
      ['Work', 'Peer', 'toolweave, calls/s', 'Peer, calls/s', 'Ratio', 'p50 ms', 'p99 ms', 'Memory MB'],
      rows,
    )
    console.log(
      `\nStart to first reply: toolweave ${await timeStart(starters[0])} ms, MCP Toolbox ${await timeStart(starters[1])} ms`,
    )
  } finally {
    await Promise.all([ours, ...peers].map((server) => server.stop()))
  }
}

const postgres = await openServer()
try {
  await postgres.withDatabase(run)
} finally {
  await postgres.stop()
  rmSync(scratch, { recursive: true })
}
