// Each fault strikes while clients are at work, and returns once what it broke has been started again.
import { setTimeout as sleep } from 'node:timers/promises'
import { runSql, waitFor } from '../support/servers.mjs'

const CUTS = 10

/** Cuts the next writes that `chosen` picks: in turn before the server gets one, and before its reply is out. */
async function cutConnections(relay, chosen) {
  let cuts = 0
  relay.onWrite = (commits) => {
    if (cuts < CUTS && chosen(commits)) return cuts++ % 2 ? 'before' : 'after'
  }
  await waitFor('connections to cut', () => cuts === CUTS)
  relay.onWrite = undefined
}

function restartEngine(signal) {
  return async ({ nodes }, random) => {
    const node = nodes[Math.floor(random() * nodes.length)]
    await node.kill(signal)
    await node.start()
  }
}

export const FAULTS = {
  'kill -9 an engine': restartEngine('SIGKILL'),
  'shut an engine down': restartEngine('SIGTERM'),

  async 'crash PostgreSQL'({ primary }) {
    await primary.crash()
    await primary.start()
  },

  'drop connections around commit': ({ relay }) => cutConnections(relay, (commits) => commits),

  // Reaches the writes that are a single statement, and commit with no COMMIT.
  'drop connections at any point': ({ relay }, random) => cutConnections(relay, () => random() < 0.05),

  async 'stop Redis'({ redis }, random) {
    await redis.stop()
    await sleep(100 + random() * 400)
    await redis.start()
  },

  async 'promote the synchronous standby'(deployment) {
    const { primary, standby, relay } = deployment
    await primary.crash()
    await runSql(standby.url, 'SELECT pg_promote()')
    deployment.primary = standby
    relay.target = new URL(standby.url)
    await deployment.addStandby()
    await primary.stop()
  },
}
