import { resolve } from 'node:path'
import type { EngineConfig, Settings } from '../contract/config.ts'
import { DEFAULT_LIMITS, type Limits } from '../contract/limits.ts'
import type { Problem } from '../contract/problems.ts'
import { isObject } from '../util/json.ts'
import type { Report } from './checks.ts'
import { checkConfig } from './shape.ts'

/** What a problem in the config gives as its file. The CLI puts the real name in its place. */
export const CONFIG_SOURCE = 'config'

/** Checks a config and fills in its defaults. A value with a problem is left out of the result. */
export function resolveSettings(config: unknown, problems: Problem[]): Settings {
  const report: Report = (place, message, fix) => problems.push({ file: CONFIG_SOURCE, place, message, fix })
  const settings = withDefaults((checkConfig(config, '', report) ?? {}) as EngineConfig)
  if (isObject(config) && config.databaseUrl === undefined) {
    report(
      'databaseUrl',
      'No database is given.',
      'Set databaseUrl (the CLI also reads DATABASE_URL) to postgres://user@host/name, or to pglite:<folder> for the embedded database.',
    )
  }
  reportContradictions(settings, report)
  return settings
}

function withDefaults(config: EngineConfig): Settings {
  const { mcp = true, rest = true, console = true } = config.adapters ?? {}
  const { toolsDir, guardrails: { policies = [], rateLimit } = {}, approvals, jobs = {} } = config.tools ?? {}
  const schemaDir = resolve(config.schemaDir ?? '.')
  const mcpConfig = mcp === true ? {} : mcp
  return {
    databaseUrl: withAbsoluteFolder(config.databaseUrl ?? ''),
    database: config.database ?? {},
    schemaDir,
    systemSchema: config.systemSchema,
    auth: config.auth ?? {},
    identities: mcpConfig ? mcpConfig.identities : undefined,
    mcp: mcpConfig,
    rest: rest && { prefix: ((rest !== true && rest.prefix) || '/api').replace(/\/$/, '') },
    console,
    toolsDir: toolsDir && resolve(schemaDir, toolsDir),
    policies: typeof policies === 'string' ? resolve(schemaDir, policies) : policies,
    rateLimit: rateLimit !== false && { windowMs: 60_000, max: 6_000, store: 'memory', ...rateLimit },
    approvals: { approverRoles: ['admin'], ttlMs: 72 * 3_600_000, ignoreFields: [], ...approvals },
    jobs,
    audit: {
      enabled: true,
      replay: false,
      readerRoles: ['admin'],
      sealIntervalMs: 1_000,
      ...config.subsystems?.audit,
    },
    script: { enabled: false, timeoutMs: 1_000, memoryBytes: 32 * 1024 * 1024, ...config.subsystems?.script },
    limits: limitsOf(config.limits),
    server: config.server ?? {},
    agent: config.agent,
    log: config.log ?? 'warn',
  }
}

function limitsOf(given: Partial<Limits> = {}): Limits {
  const defaultPageRows = Math.min(DEFAULT_LIMITS.defaultPageRows, given.maxPageRows ?? Infinity)
  return { ...DEFAULT_LIMITS, defaultPageRows, ...given }
}

function withAbsoluteFolder(url: string): string {
  const folder = /^pglite:(?!memory$)(.+)/s.exec(url)?.[1]
  return folder ? `pglite:${resolve(folder)}` : url
}

function reportContradictions(
  { auth: { jwt }, audit, approvals: { notify }, limits }: Settings,
  report: Report,
): void {
  if (jwt && !jwt.jwksUrl && !/^https?:\/\//i.test(jwt.issuer)) {
    report(
      'auth.jwt.issuer',
      'This is no URL, so its signing keys cannot be found.',
      'Give the full URL, or add "jwksUrl".',
    )
  }
  if (audit.replay && !audit.enabled) {
    report(
      'subsystems.audit.replay',
      'Replay keeps its snapshots in the audit, which is off.',
      'Turn the audit on, or replay off.',
    )
  }
  if (notify && notify.format !== 'slack' && !notify.secret) {
    report(
      'tools.approvals.notify.secret',
      'A webhook needs a secret to sign its deliveries.',
      'Add "secret".',
    )
  }
  if (limits.defaultPageRows > limits.maxPageRows) {
    report(
      'limits.defaultPageRows',
      `This is over maxPageRows (${limits.maxPageRows}).`,
      'Lower it, or raise maxPageRows.',
    )
  }
}
