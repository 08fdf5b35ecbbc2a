// What the faults are done to. All of it is started here, on loopback, and stopped in reverse order.
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { DEFAULT_LIMITS } from '../../dist/contract/limits.js'
import { openDatabase } from '../../dist/db/open.js'
import { ensureSystemTables } from '../../dist/db/system-tables.js'
import {
  freePort,
  startPgBouncer,
  startPostgres,
  startRedis,
  startRelay,
  supervise,
} from '../support/servers.mjs'
import { TABLES } from './bank.mjs'
import { GUARDS } from './guards.mjs'

const NODE_SCRIPT = fileURLToPath(new URL('node.mjs', import.meta.url))
const SILENT = { debug() {}, info() {}, warn() {}, error() {} }

// A standby takes these over with its base backup, so each promoted one demands a standby in turn.
const REPLICATION = {
  synchronous_standby_names: 'walreceiver',
  wal_keep_size: '256MB',
  wal_retrieve_retry_interval: '100ms',
}

export class Deployment {
  nodes = []
  /** The approval keys that the webhook was told of. */
  announced = new Set()
  #stops = []

  get databaseUrl() {
    return this.primary?.url ?? `pglite:${this.folder}`
  }

  withDatabase = async (work) => {
    const db = await openDatabase(
      {
        databaseUrl: this.databaseUrl,
        database: {},
        limits: { ...DEFAULT_LIMITS, statementTimeoutMs: 120_000 },
      },
      SILENT,
    )
    return work(db).finally(() => db.close())
  }

  /** Three engines, the last behind PgBouncer, on a primary with a synchronous standby, counting in Redis. */
  async startReplicated() {
    this.primary = await this.#own(startPostgres({ settings: REPLICATION }))
    await this.addStandby()
    this.relay = await this.#own(startRelay(this.primary.url))
    this.redis = await this.#own(startRedis())
    const pooler = await this.#own(startPgBouncer(this.relay.url, { poolSize: 10 }))
    await this.withDatabase((db) => db.script(TABLES))
    await this.#startNodes([this.relay.url, this.relay.url, pooler.url], { rateLimitStore: this.redis.url })
  }

  async startEmbedded() {
    this.folder = mkdtempSync(join(tmpdir(), 'weave-faults-'))
    this.#stops.push(() => rmSync(this.folder, { recursive: true, force: true }))
    await this.withDatabase((db) => db.script(TABLES))
    await this.#startNodes([this.databaseUrl], {})
  }

  /** Two engines that lack one guard. */
  async startWithout(guard) {
    this.primary = await this.#own(startPostgres({ settings: { fsync: 'off' } }))
    this.relay = await this.#own(startRelay(this.primary.url))
    await this.withDatabase(async (db) => {
      await ensureSystemTables(db)
      await db.script(`${TABLES}; ${GUARDS[guard].sql ?? ''}`)
    })
    await this.#startNodes([this.relay.url, this.relay.url], { without: guard })
  }

  async addStandby() {
    this.standby = await this.#own(startPostgres({ standbyOf: this.primary }))
  }

  async stop() {
    for (const stop of this.#stops.splice(0).reverse()) await stop()
  }

  async #own(starting) {
    const server = await starting
    this.#stops.push(() => server.stop())
    return server
  }

  async #startNodes(databaseUrls, options) {
    const webhookUrl = await this.#startWebhook()
    for (const databaseUrl of databaseUrls) {
      const port = await freePort()
      const url = `http://127.0.0.1:${port}`
      const args = [NODE_SCRIPT, JSON.stringify({ port, databaseUrl, webhookUrl, ...options })]
      const node = supervise(process.execPath, args, { ready: async () => (await fetch(`${url}/ready`)).ok })
      this.nodes.push(Object.assign(node, { url, acknowledged: 0 }))
      this.#stops.push(() => node.kill('SIGKILL'))
    }
    await Promise.all(this.nodes.map((node) => node.start()))
  }

  async #startWebhook() {
    const server = createServer((request, reply) => {
      json(request).then(
        ({ data }) => this.announced.add(data.approvalKey) && reply.end(),
        () => reply.destroy(),
      )
    })
    await once(server.listen(0, '127.0.0.1'), 'listening')
    this.#stops.push(() => server.close().closeAllConnections())
    return `http://127.0.0.1:${server.address().port}`
  }
}
