import { DEFAULT_LIMITS } from '../contract/limits.ts'
import { isObject } from '../util/json.ts'
import {
  anObject,
  type Check,
  flag,
  func,
  isFunction,
  isText,
  isTextList,
  mapOf,
  must,
  objectOr,
  oneOf,
  section,
  text,
  textList,
  webUrl,
  wholeNumber,
  withMethods,
} from './checks.ts'
import { LOG_LEVELS } from './log.ts'

// Timers and PostgreSQL's settings both stop at 32 bits.
const MAX_INT32 = 2 ** 31 - 1
const positive = wholeNumber(1, MAX_INT32)
const TEN_YEARS_MS = 10 * 365 * 24 * 3_600_000

const each = (keys: readonly string[], check: Check) => Object.fromEntries(keys.map((key) => [key, check]))
const orFunction = (asObject: Check) => objectOr(asObject, must('an object or a function', isFunction))
const orFlag = (asObject: Check) =>
  objectOr(
    asObject,
    must('true, false or an object', (value) => typeof value === 'boolean'),
  )

const PRINCIPAL_KEYS = {
  id: text,
  roles: textList,
  scopes: textList,
  teamId: text,
  tenantId: text,
  attributes: anObject,
  actsFor: must('a list of identities, or "*"', (value) => value === '*' || isTextList(value)),
}
const principal = section(PRINCIPAL_KEYS, ['id', 'roles'])

/** The keys of this map are credentials, so reports name them by position. */
const staticKeys: Check = (value, place, report) => {
  const usable = Object.entries(value as object).map(([key, holder], index) => {
    const at = `${place}[key ${index + 1}]`
    // `{ [process.env.KEY]: … }` with the variable unset would let in anyone who sends "undefined".
    const unset = /^(|undefined|null)$/.test(key)
    if (unset)
      report(at, 'This key is empty or undefined.', 'Set the environment variable that it comes from.')
    else if (/\s/.test(key))
      report(at, 'This key has white space in it.', 'Give the key alone, without "Bearer".')
    return principal(holder, at, report) !== undefined && !unset
  })
  return usable.includes(false) ? undefined : value
}

const auth = section({
  source: orFunction(staticKeys),
  jwt: section(
    {
      issuer: text,
      audience: text,
      jwksUrl: webUrl,
      claims: orFunction(section(each(Object.keys(PRINCIPAL_KEYS), text))),
    },
    ['issuer', 'audience'],
  ),
})

const adapters = section({
  mcp: orFlag(section({ identities: orFunction(mapOf(principal)), instructions: text })),
  rest: orFlag(
    section({
      prefix: must('a path such as "/api"', (value) => isText(value) && /^(\/[\w.~-]+)+\/?$/.test(value)),
    }),
  ),
  console: flag,
})

const rateLimit = section({
  windowMs: positive,
  max: wholeNumber(1, Number.MAX_SAFE_INTEGER),
  store: must(
    '"memory", "postgres" or a redis:// URL',
    (value) => isText(value) && /^(memory$|postgres$|rediss?:\/\/)/.test(value),
  ),
})

const tools = section({
  toolsDir: text,
  guardrails: section({
    policies: must('a folder, or a list of policies', (value) => isText(value) || Array.isArray(value)),
    rateLimit: objectOr(
      rateLimit,
      must('false or an object', (value) => value === false),
    ),
  }),
  approvals: section({
    approverRoles: textList,
    ttlMs: wholeNumber(1, TEN_YEARS_MS),
    ignoreFields: textList,
    backend: withMethods(['get', 'swap', 'list']),
    notify: section({ url: webUrl, secret: text, format: oneOf(['json', 'slack']) }, ['url']),
  }),
  jobs: mapOf(func),
})

/** Every key of `EngineConfig`. Checked by hand, as loading a schema library would slow every start. */
export const checkConfig = section({
  databaseUrl: must(
    'a URL that starts with postgres://, or pglite:<folder>',
    // pglite://data would be /data, at the root of the disk.
    (value) => isText(value) && /^(postgres(ql)?:\/\/|pglite:(?!\/\/[^/]))/.test(value),
  ),
  database: section({
    poolSize: positive,
    tls: orFlag(section({ ...each(['ca', 'cert', 'key', 'servername'], text), rejectUnauthorized: flag })),
  }),
  schemaDir: text,
  systemSchema: text,
  auth,
  adapters,
  tools,
  subsystems: section({
    audit: section({
      enabled: flag,
      replay: flag,
      readerRoles: textList,
      sealIntervalMs: wholeNumber(0, MAX_INT32),
    }),
    script: section({ enabled: flag, timeoutMs: positive, memoryBytes: positive }),
  }),
  limits: section(each(Object.keys(DEFAULT_LIMITS), positive)),
  server: section({ publicUrl: webUrl, allowedHosts: textList, allowedOrigins: textList }),
  agent: section(
    {
      model: must('a language model', (value) => isText(value) || isObject(value)),
      instructions: text,
      maxSteps: positive,
    },
    ['model'],
  ),
  log: objectOr(withMethods(['debug', 'info', 'warn', 'error']), oneOf(LOG_LEVELS)),
})
