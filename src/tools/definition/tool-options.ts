import type { JsonObject } from '../../contract/json.ts'
import type { AnyToolDefinition } from '../../contract/tool.ts'
import { SCOPE } from '../../util/identity.ts'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'

type Rule = readonly [accepts: (value: unknown) => boolean, expected: string]

const LONGEST_TIMER_MS = 2 ** 31 - 1

const TEXT: Rule = [(value) => typeof value === 'string', 'text']
const FLAG: Rule = [(value) => typeof value === 'boolean', 'true or false']
const FUNCTION: Rule = [(value) => typeof value === 'function', 'a function']
const SCHEMA: Rule = [(value) => Object(value) === value, 'a schema']

const OPTIONS: Readonly<Record<string, Rule>> = {
  name: TEXT,
  description: TEXT,
  inputSchema: SCHEMA,
  handler: FUNCTION,
  schema: SCHEMA,
  execute: FUNCTION,
  roles: [(value) => Array.isArray(value) && value.every(TEXT[0]), "a list of role names, such as ['admin']"],
  auth: [
    (value) => value === 'identity' || value === 'admin' || value === 'public',
    "'identity', 'admin' or 'public'",
  ],
  requiredScope: [
    (value) => typeof value === 'string' && SCOPE.test(value),
    "one scope, such as 'orders:refund'",
  ],
  delegable: FLAG,
  outputSchema: SCHEMA,
  annotations: [isObject, 'an object'],
  timeoutMs: [
    (value) => typeof value === 'number' && value > 0 && value <= LONGEST_TIMER_MS,
    `a number of milliseconds, above 0 and up to ${LONGEST_TIMER_MS}`,
  ],
  pure: FLAG,
  undoable: FLAG,
}

const ANNOTATIONS: Readonly<Record<string, Rule>> = {
  title: TEXT,
  readOnlyHint: FLAG,
  destructiveHint: FLAG,
  idempotentHint: FLAG,
  openWorldHint: FLAG,
}

/** Throws, with every reason, unless `definition` is a tool in one of the three spellings. */
export function assertToolDefinition(definition: unknown): asserts definition is AnyToolDefinition {
  if (!isObject(definition)) {
    throw new Error('A tool must be an object with a name, a description, an inputSchema and a handler.')
  }
  if (!('name' in definition) && isObject(definition.definition)) {
    throw new Error('This is an entry of loadToolsDir or tools.defs. Pass its "definition".')
  }
  const { name, annotations } = definition
  const mistakes = [
    ...optionMistakes(definition, OPTIONS, 'option'),
    ...(isObject(annotations) ? optionMistakes(annotations, ANNOTATIONS, 'annotation') : []),
    ...combinationMistakes(definition),
  ]
  if (mistakes.length > 0) {
    throw new Error(
      `${typeof name === 'string' ? `Tool ${JSON.stringify(name)}` : 'Tool'}: ${mistakes.join(' ')}`,
    )
  }
}

function optionMistakes(options: JsonObject, rules: Readonly<Record<string, Rule>>, kind: string): string[] {
  const known = Object.keys(rules)
  // An instance of a class keeps its own state beside the options.
  const keys = Object.getPrototypeOf(options) === Object.prototype ? Object.keys(options) : []
  const unknown = keys.filter((key) => !known.includes(key))
  const wrong = Object.entries(rules).filter(
    ([key, [accepts]]) => options[key] !== undefined && !accepts(options[key]),
  )
  return [
    ...unknown.map((key) => `${JSON.stringify(key)} is not a known ${kind}. ${suggestName(key, known)}`),
    ...wrong.map(([key, [, expected]]) => `"${key}" must be ${expected}.`),
  ]
}

function combinationMistakes(definition: JsonObject): string[] {
  const { name, description, auth = 'identity', delegable, requiredScope, roles } = definition
  const spelling = ['inputSchema', 'handler', 'schema', 'execute'].filter(
    (key) => definition[key] !== undefined,
  )
  return [
    name === undefined && 'It needs a "name".',
    description === undefined && 'It needs a "description", which tells a model when to use it.',
    !['inputSchema,handler', 'schema,execute'].includes(spelling.join()) &&
      'It needs either "inputSchema" with "handler", or "schema" with "execute".',
    delegable === true && auth !== 'identity' && '"delegable" applies only to auth: \'identity\'.',
    auth === 'public' &&
      (requiredScope ?? roles) !== undefined &&
      'A public tool needs no credential, so it cannot have "requiredScope" or "roles".',
  ].filter((mistake) => mistake !== false)
}
