// npm run test:faults -- [--faults N] [--seed N] [--only replicated|embedded|guards]
// Needs `npm run build`, and PostgreSQL, PgBouncer and Redis installed. It starts its own of each.
import { createHash, randomInt } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { waitFor } from '../support/servers.mjs'
import { check } from './check.mjs'
import { Deployment } from './deployment.mjs'
import { FAULTS } from './faults.mjs'
import { GUARDS } from './guards.mjs'
import { startWorkload } from './workload.mjs'

const CALLS_BETWEEN_FAULTS = 25
const CALLS_BEFORE_FAULTS = 150
const TRIALS_WITHOUT_A_GUARD = 12
const PARTS = { replicated, embedded, guards }

const { values: options } = parseArgs({
  options: {
    faults: { type: 'string', default: '14' },
    seed: { type: 'string', default: String(randomInt(1e9)) },
    only: { type: 'string' },
  },
})
const faultCount = Number(options.faults)
if (!Number.isInteger(faultCount) || faultCount < 1)
  throw new Error('--faults must be a whole number above 0.')
if (options.only && !Object.hasOwn(PARTS, options.only))
  throw new Error(`--only must be one of ${Object.keys(PARTS).join(', ')}.`)

/** The seed repeats the choices, though not the timing. */
function seeded(stream) {
  let draws = 0
  return () =>
    createHash('sha256').update(`${options.seed} ${stream} ${draws++}`).digest().readUInt32BE() / 2 ** 32
}

function tally(items) {
  const counts = new Map()
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1)
  return [...counts].map(([item, count]) => `${count} ${item}`).join(', ')
}

/** Every engine must come back by itself, and serve calls. */
async function awaitProgress(nodes, calls) {
  const goals = nodes.map((node) => node.acknowledged + calls)
  const served = () => nodes.every((node, index) => node.acknowledged >= goals[index])
  await waitFor(
    'every engine to serve calls',
    () => served() || nodes.some((node) => !node.running),
    90_000,
  ).catch(() => {})
  const stuck = nodes.find((node, index) => !node.running || node.acknowledged < goals[index])
  if (stuck)
    throw new Error(
      `An engine ${stuck.running ? 'serves no calls' : 'died'}. Its last output:\n${stuck.output}`,
    )
}

/** Lets the outbox empty, which for the jobs of a killed engine takes a lease, and then stops the engines. */
async function settle(deployment) {
  const { nodes, withDatabase, primary } = deployment
  const isEmpty = () =>
    withDatabase(async (db) => (await db.query('SELECT FROM weavekit_outbox LIMIT 1')).length === 0)
  const stopNodes = () => Promise.all(nodes.map((node) => node.kill('SIGTERM')))
  if (primary) return waitFor('the outbox to empty', isEmpty).then(stopNodes)
  // The embedded database can be looked into only while its engine is down.
  await waitFor('the outbox to empty', async () => {
    await stopNodes()
    if (await isEmpty()) return true
    await nodes[0].start()
    await sleep(5_000)
    return false
  })
}

async function trial(start, faults) {
  const deployment = new Deployment()
  const random = seeded('faults')
  let workload
  try {
    await start(deployment)
    workload = startWorkload(deployment.nodes, seeded('clients'))
    await awaitProgress(deployment.nodes, CALLS_BEFORE_FAULTS)
    for (const [index, fault] of faults.entries()) {
      await FAULTS[fault](deployment, random)
      await awaitProgress(deployment.nodes, CALLS_BETWEEN_FAULTS)
      if ((index + 1) % 20 === 0) console.log(`  ${index + 1} of ${faults.length} faults done`)
    }
    await workload.stop()
    await settle(deployment)
    return { faults, history: workload.history, ...(await check(deployment, workload.history)) }
  } finally {
    await Promise.all([workload?.stop(), deployment.stop()])
  }
}

function report({ faults, history, problems, checked }) {
  console.log(`  Faults: ${tally(faults)}`)
  console.log(
    `  Answers: ${tally(history.flatMap(({ attempts }) => attempts.map(({ code }) => code ?? 'acknowledged')))}`,
  )
  console.log(`  Checked: ${checked}`)
  for (const [name, found] of problems) {
    console.log(
      found.length === 0
        ? `  ok    ${name}`
        : `  FAIL  ${name} (${found.length}): ${found.slice(0, 5).join('; ')}`,
    )
    if (found.length > 0) process.exitCode = 1
  }
}

async function replicated() {
  console.log('Three engines, PgBouncer, Redis, and PostgreSQL with a synchronous standby')
  const random = seeded('order')
  const faults = []
  // Dealt like cards, so that a short run has every kind.
  for (let deck = []; faults.length < faultCount;) {
    if (deck.length === 0) deck = Object.keys(FAULTS)
    faults.push(...deck.splice(Math.floor(random() * deck.length), 1))
  }
  report(await trial((deployment) => deployment.startReplicated(), faults))
}

async function embedded() {
  console.log('One engine on the embedded database')
  const kills = Array.from({ length: Math.ceil(faultCount / 4) }, () => 'kill -9 an engine')
  report(await trial((deployment) => deployment.startEmbedded(), kills))
}

async function guards() {
  console.log('With one guard removed, the checker must fail')
  for (const [guard, { breaks, fault }] of Object.entries(GUARDS)) {
    const faults = fault ? Array.from({ length: 5 }, () => fault) : []
    let length = 0
    // Some of the damage takes a race, which one short trial may not have.
    for (let trials = 0; trials < TRIALS_WITHOUT_A_GUARD && length === 0; trials++) {
      const { problems } = await trial((deployment) => deployment.startWithout(guard), faults)
      length = problems.get(breaks).length
    }
    console.log(`  ${length > 0 ? 'ok  ' : 'FAIL'}  without ${guard}: "${breaks}" found ${length} problems`)
    if (length === 0) process.exitCode = 1
  }
}

// Exiting runs the hook that stops the servers.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))
console.log(`Seed ${options.seed}`)
for (const [name, part] of Object.entries(PARTS)) if ((options.only ?? name) === name) await part()
console.log(process.exitCode ? 'Failed.' : 'Passed.')
