import type { ApprovalsBackend } from '../contract/approval.ts'
import { DEFAULT_LIMITS, type Limits } from '../contract/limits.ts'
import type { Log } from '../contract/log.ts'
import type { Policy, Verdict } from '../contract/policy.ts'
import { isObject } from '../util/json.ts'
import {
  anObject,
  flag,
  func,
  mapOf,
  matching,
  oneOf,
  passing,
  section,
  text,
  wholeNumber,
} from '../util/schemas.ts'
import * as z from '../util/zod.ts'
import { LOG_LEVELS } from './log.ts'

const HOUR_MS = 3_600_000
const OBJECT_OR_FUNCTION = 'an object or a function'
const FLAG_OR_OBJECT = 'true, false or an object'

const positive = wholeNumber(1)
const names = z.array(text, 'a list of strings')
const webUrl = matching(/^https?:\/\//i, 'an http:// or https:// URL').check(
  z.refine((url) => URL.canParse(url)),
)

const withMethods = <T>(...methods: (keyof T & string)[]) =>
  passing<T>(
    (value) => isObject(value) && methods.every((method) => typeof value[method] === 'function'),
    `an object with the methods ${methods.join(', ')}`,
  )

const each = <Key extends string, Schema>(keys: readonly Key[], schema: Schema) =>
  Object.fromEntries(keys.map((key) => [key, schema])) as Record<Key, Schema>

/** For a section that is later spread over defaults, which a key set to `undefined` would erase. */
function dropUndefined<T extends object>(parsed: T): T {
  for (const key in parsed) if (parsed[key] === undefined) delete parsed[key]
  return parsed
}

export const principalSchema = section(
  {
    scopes: names,
    teamId: text,
    tenantId: text,
    attributes: anObject(),
    actsFor: z.union([names, z.literal('*')], 'a list of identities, or "*"'),
  },
  { required: { id: text, roles: names } },
)

const claimNames = section(each(Object.keys(principalSchema.shape), text)).check(z.overwrite(dropUndefined))

const auth = section({
  // `checkStaticKeys` checks the entries, since their paths would show the keys.
  source: z.union([func, mapOf(z.custom<z.output<typeof principalSchema>>())], OBJECT_OR_FUNCTION),
  jwt: section(
    { jwksUrl: webUrl, claims: z.union([func, claimNames], OBJECT_OR_FUNCTION) },
    { required: { issuer: text, audience: text } },
  ),
})

const mcp = section({
  identities: z.union([func, mapOf(principalSchema)], OBJECT_OR_FUNCTION),
  instructions: text,
})
const rest = section({ prefix: matching(/^(\/[\w.~-]+)+\/?$/, 'a path such as "/api"') })

const rateLimit = section({
  windowMs: z.withDefault(positive, 60_000),
  max: z.withDefault(wholeNumber(1, Number.MAX_SAFE_INTEGER), 6_000),
  store: z.withDefault(
    matching(/^(memory$|postgres$|rediss?:\/\/)/, '"memory", "postgres" or a redis:// URL'),
    'memory',
  ),
})

const guardrails = section({
  // `checkPolicies` checks the entries, together with those from a folder.
  policies: z.withDefault(
    z.union([text, passing<Policy<Verdict>[]>(Array.isArray, 'a list')], 'a folder, or a list of policies'),
    [],
  ),
  rateLimit: z.prefault(z.union([z.literal(false), rateLimit], 'false or an object'), {}),
})

const approvals = section({
  approverRoles: z.withDefault(names, ['admin']),
  ttlMs: z.withDefault(wholeNumber(1, 10 * 365 * 24 * HOUR_MS), 72 * HOUR_MS),
  ignoreFields: z.withDefault(names, []),
  backend: withMethods<ApprovalsBackend>('get', 'swap', 'list'),
  notify: section({ secret: text, format: oneOf(['json', 'slack']) }, { required: { url: webUrl } }),
})

const tools = section({
  toolsDir: text,
  guardrails: z.prefault(guardrails, {}),
  approvals: z.prefault(approvals, {}),
  jobs: z.withDefault(mapOf(func), {}),
})

const audit = section({
  enabled: z.withDefault(flag, true),
  replay: z.withDefault(flag, false),
  readerRoles: z.withDefault(names, ['admin']),
  sealIntervalMs: z.withDefault(wholeNumber(0), 1_000),
})

const script = section({
  enabled: z.withDefault(flag, false),
  timeoutMs: z.withDefault(positive, 1_000),
  memoryBytes: z.withDefault(positive, 32 * 1024 * 1024),
})

const tls = section({ ca: text, cert: text, key: text, servername: text, rejectUnauthorized: flag }).check(
  z.overwrite(dropUndefined),
)

/** Every key of `EngineConfig`, with its default. */
export const configSchema = section({
  // pglite://data is refused because it would mean /data, at the root of the disk.
  databaseUrl: matching(
    /^(postgres(ql)?:\/\/|pglite:(?!\/\/[^/]))/,
    'a URL that starts with postgres://, or pglite:<folder>',
  ),
  database: z.prefault(section({ poolSize: positive, tls: z.union([flag, tls], FLAG_OR_OBJECT) }), {}),
  schemaDir: z.withDefault(text, '.'),
  systemSchema: text,
  auth: z.prefault(auth, {}),
  adapters: section({
    mcp: z.union([flag, mcp], FLAG_OR_OBJECT),
    rest: z.union([flag, rest], FLAG_OR_OBJECT),
    console: flag,
  }),
  tools: z.prefault(tools, {}),
  subsystems: z.prefault(section({ audit: z.prefault(audit, {}), script: z.prefault(script, {}) }), {}),
  limits: section(each(Object.keys(DEFAULT_LIMITS) as (keyof Limits)[], positive)).check(
    z.overwrite(dropUndefined),
  ),
  server: z.prefault(section({ publicUrl: webUrl, allowedHosts: names, allowedOrigins: names }), {}),
  agent: section(
    { instructions: text, maxSteps: positive },
    { required: { model: z.union([text, anObject()], 'a language model') } },
  ),
  log: z.withDefault(
    z.union(
      [oneOf(LOG_LEVELS), withMethods<Log>('debug', 'info', 'warn', 'error')],
      `one of ${LOG_LEVELS.join(', ')}, or a logger with the methods debug, info, warn and error`,
    ),
    'warn',
  ),
})
