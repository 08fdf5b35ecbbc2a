import { resolve } from 'node:path'
import type { Settings } from '../contract/config.ts'
import { DEFAULT_LIMITS, type Limits } from '../contract/limits.ts'
import { type Problem, type Report, reporter } from '../contract/problems.ts'
import { isObject } from '../util/json.ts'
import { validate } from '../util/validate.ts'
import type * as z from '../util/zod.ts'
import { configSchema, principalSchema } from './schema.ts'

/** What a problem in the config gives as its file. The CLI puts the real name in its place. */
export const CONFIG_SOURCE = 'config'

/** Checks a config and fills in its defaults. A value with a problem is left out of the result. */
export function resolveSettings(config: unknown, problems: Problem[]): Settings {
  const report = reporter(CONFIG_SOURCE, problems)
  const parsed = validate(configSchema, config, report, { hasSecrets: true }) ?? configSchema.parse({})
  if (isObject(parsed.auth.source) && !checkStaticKeys(parsed.auth.source, report)) delete parsed.auth.source
  const settings = toSettings(parsed)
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

/** Gives whether all entries are usable. The keys are credentials, so a problem names its key by position. */
function checkStaticKeys(source: object, report: Report): boolean {
  const usable = Object.entries(source).map(([key, principal], index) => {
    const at = `auth.source[key ${index + 1}]`
    // `{ [process.env.KEY]: … }` with the variable unset would let in anyone who sends "undefined".
    const unset = /^(|undefined|null)$/.test(key)
    if (unset)
      report(at, 'This key is empty or undefined.', 'Set the environment variable that it comes from.')
    if (/\s/.test(key)) report(at, 'This key has white space in it.', 'Give the key alone, without "Bearer".')
    return validate(principalSchema, principal, report, { at, hasSecrets: true }) !== undefined && !unset
  })
  return !usable.includes(false)
}

function toSettings({ adapters, tools, subsystems, ...config }: z.output<typeof configSchema>): Settings {
  const { mcp = true, rest = true, console = true } = adapters ?? {}
  const { policies, rateLimit } = tools.guardrails
  const schemaDir = resolve(config.schemaDir)
  return {
    ...config,
    ...subsystems,
    databaseUrl: withAbsoluteFolder(config.databaseUrl ?? ''),
    schemaDir,
    identities: typeof mcp === 'object' ? mcp.identities : undefined,
    mcp: mcp === true ? {} : mcp,
    rest: rest && { prefix: ((rest !== true && rest.prefix) || '/api').replace(/\/$/, '') },
    console,
    toolsDir: tools.toolsDir && resolve(schemaDir, tools.toolsDir),
    policies: typeof policies === 'string' ? resolve(schemaDir, policies) : policies,
    rateLimit,
    approvals: tools.approvals,
    jobs: tools.jobs,
    limits: limitsOf(config.limits),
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
