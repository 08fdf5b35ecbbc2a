import type { RunStore } from './contract/agent-run.ts'
import type { FastifyInstance } from 'fastify'
import { type Authenticator, createAuthenticator } from './auth/authenticator.ts'
import { ANONYMOUS } from './auth/callers.ts'
import { createApp } from './adapters/http/app.ts'
import { registerMcp } from './adapters/mcp/http.ts'
import { registerRest } from './adapters/rest/register.ts'
import { createAuditLog } from './audit/append.ts'
import { FloodCounter } from './audit/floods.ts'
import { originOf } from './audit/origin.ts'
import { startSealer } from './audit/sealer.ts'
import { schemaFingerprint } from './catalog/fingerprint.ts'
import type { ObjectMigration } from './catalog/migrate.ts'
import { createLog } from './config/log.ts'
import { resolveSettings } from './config/settings.ts'
import type { GovernedTool } from './contract/agent-run.ts'
import type { ApiKeys } from './contract/api-keys.ts'
import type { Settings } from './contract/config.ts'
import type { DataAccess } from './contract/data.ts'
import type { AuditApi } from './contract/audit-api.ts'
import type { Executor } from './contract/executor.ts'
import type { Caller } from './contract/identity.ts'
import type { Log } from './contract/log.ts'
import { type Problem, StartupError, throwIfProblems, withoutProblems } from './contract/problems.ts'
import type { AnyToolDefinition, Tool } from './contract/tool.ts'
import { createHostAccess } from './data/host-access.ts'
import type { Database } from './db/database.ts'
import { openDatabase } from './db/open.ts'
import { ensureSystemTables } from './db/system-tables.ts'
import { forgetOldRequests } from './engine/housekeeping.ts'
import { IdempotencyStore } from './limits/idempotency.ts'
import { PolicySet } from './policies/policy-set.ts'
import { unknownMatches } from './policies/policy-checks.ts'
import { createRateLimiter } from './limits/rate-limit.ts'
import { createOutbox } from './jobs/outbox.ts'
import { buildOn, following, readSchema, type Schema } from './engine/catalog-state.ts'
import { createExecutor } from './call/executor.ts'
import { type ForAgentOptions, toolsForAgent } from './engine/for-agent.ts'
import { createMetrics } from './call/metrics.ts'
import { loadProject, misspeltTools, type Project, unknownThrough } from './engine/project.ts'
import { Registry, type ToolSource } from './tools/registry.ts'

export interface Engine {
  /** The Fastify server behind `/mcp`, the REST API and the console. It listens when you tell it to. */
  readonly app: FastifyInstance
  readonly dataAccess: DataAccess
  readonly tools: {
    /** The project's own tools. */
    readonly defs: readonly ToolSource[]
    readonly executor: Executor
    /** Every tool, whoever may use it. */
    list(): readonly Tool[]
    /** Adds tools that close over the host's own services. Call it before the engine listens or is called. */
    registerAdditionalTools(definitions: readonly AnyToolDefinition[]): void
    forAgent(options: ForAgentOptions): GovernedTool[]
  }
  readonly audit: AuditApi
  readonly keys: ApiKeys
  readonly runs: RunStore
  readonly auth: Authenticator
  readonly settings: Settings
  /** Creates the objects' missing tables and columns. It never drops or retypes. */
  migrate(options?: { readonly dryRun?: boolean }): Promise<ObjectMigration>
  /** Lets running calls end, then releases everything. */
  close(): Promise<void>
}

const SCHEMA_POLL_MS = 5_000
const HOUSEKEEPING_MS = 3_600_000

/** With `db`, the engine runs on that database and leaves it open. */
export async function startEngine(config: unknown, options: { readonly db?: Database }): Promise<Engine> {
  const problems: Problem[] = []
  const settings = resolveSettings(config, problems)
  const configIsBad = problems.length > 0
  const log = createLog(settings.log)
  const project = await loadProject(settings, log, problems)
  const registry = new Registry()
  registry.add(project.tools, problems)
  problems.push(...misspeltTools(project, registry.names()))

  let db = options.db
  const background: Background[] = []
  const release = async () => {
    await Promise.all(background.map((work) => work.close()))
    project.hooks.close()
    if (!options.db) await db?.close()
  }
  try {
    if (configIsBad) throw new StartupError(problems)
    db ??= await openDatabase(settings, log)
    const schema = await readSchema(db, project, problems)
    throwIfProblems(problems)
    for (const warning of schema.catalog.warnings) log.warn(warning, 'An object does not match the database')
    await ensureSystemTables(db)
    return await assemble({ db, settings, log, project, registry, schema, background, release })
  } catch (error) {
    await release()
    // Mistakes in the files matter more than a database that could not be reached to check the rest.
    throw problems.length > 0 ? new StartupError(problems) : error
  }
}

interface Background {
  close(): Promise<void>
}

interface Parts {
  readonly db: Database
  readonly settings: Settings
  readonly log: Log
  readonly project: Project
  readonly registry: Registry
  readonly schema: Schema
  /** What `release` stops, also when start-up fails halfway. */
  readonly background: Background[]
  readonly release: () => Promise<void>
}

async function assemble(parts: Parts): Promise<Engine> {
  const { db, settings, log, project, registry, schema, background, release } = parts
  function started<Work extends Background>(work: Work): Work {
    background.push(work)
    return work
  }
  const limiter = started(await createRateLimiter(settings.rateLimit, db, log))
  const audit = createAuditLog(db, settings.audit.enabled)
  const outbox = started(
    createOutbox({
      db,
      audit,
      settings,
      log,
      hasPolicies: project.policies.length > 0,
      runApproved: (run) => runApproved(run),
    }),
  )
  const floods = new FloodCounter(audit, log)
  const auth = started(createAuthenticator({ db, settings, audit, log }))
  const metrics = createMetrics()
  const policies = new PolicySet(
    project.policies.map(({ policy }) => policy),
    settings.limits.policyTimeoutMs,
  )
  const idempotency = new IdempotencyStore(db)
  const lasting = {
    db,
    audit,
    hooks: project.hooks,
    settings,
    policies,
    idempotency,
    limiter,
    outbox,
    floods,
    log,
  }
  const build = (on: Schema) => buildOn(on, { ...lasting, executor: (): Executor => executor })
  let state = build(schema)
  const current = () => state.services

  registry.addKeyTools(auth.keys)
  registry.beforeFirstUse(() => {
    throwIfProblems(unknownMatches(project.policies, 'tools', registry.names()))
    for (const warning of unknownThrough(project, registry.names()))
      log.warn(warning, 'A grant names an unknown tool')
  })
  const { drained, runApproved, ...executor } = createExecutor({ current, registry, metrics, auth })
  const auditApi = following<AuditApi>(() => state.audit)
  const runs = following(() => state.runs)

  /** Row images and cascades come from the catalog, so it follows the database's own changes. */
  async function reloadSchema(): Promise<void> {
    const next = await withoutProblems((problems) => readSchema(db, project, problems))
    state = build(next)
  }
  outbox.every(SCHEMA_POLL_MS, async () => {
    const { catalog, fingerprint } = state.schema
    if (catalog.tables.size > 0 && (await schemaFingerprint(db, catalog)) !== fingerprint)
      await reloadSchema()
  })
  outbox.every(HOUSEKEEPING_MS, () => forgetOldRequests(db))
  started(startSealer({ db, settings, log }))

  function refused(errorCode: string, caller: Caller = ANONYMOUS): void {
    metrics.refused(errorCode)
    floods
      .record({ origin: originOf(caller), action: 'request.refused', errorCode })
      .catch((err: unknown) => log.error({ err }, 'A refusal could not be recorded'))
  }
  const app = createApp({ settings, log, db, refused })
  app.addHook('onReady', async () => registry.close())
  if (settings.mcp) registerMcp(app, { executor, auth, settings, log, refused })
  registerRest(app, {
    executor,
    auth,
    audit: auditApi,
    runs,
    db,
    settings,
    refused,
    describeSurface: (subject) => state.describeSurface(subject),
    metrics: metrics.render,
  })

  async function close(): Promise<void> {
    try {
      await app.close()
    } finally {
      await drained()
      await floods.flush()
      await release()
    }
  }
  let closing: Promise<void> | undefined

  return {
    app,
    dataAccess: createHostAccess(() => current().runtime),
    tools: {
      get defs() {
        return registry.sources()
      },
      executor,
      list: () => registry.tools(),
      registerAdditionalTools(definitions) {
        const problems: Problem[] = []
        registry.add(
          definitions.map((definition) => ({ file: 'registerAdditionalTools', definition })),
          problems,
        )
        throwIfProblems(problems)
      },
      forAgent: (options) => toolsForAgent({ executor, runs }, options),
    },
    audit: auditApi,
    keys: auth.keys,
    runs,
    auth,
    settings,
    async migrate(options) {
      const { migrateObjects } = await import('./catalog/migrate.ts')
      const migration = await migrateObjects(db, project.objects, options)
      if (!options?.dryRun) await reloadSchema()
      return migration
    },
    close: () => (closing ??= close()),
  }
}
