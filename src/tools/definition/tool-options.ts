import type { JsonObject } from '../../contract/json.ts'
import type { AnyToolDefinition } from '../../contract/tool.ts'
import { SCOPE } from '../../util/identity.ts'
import { isObject, recordOf } from '../../util/json.ts'
import { flag, func, MAX_INT32, matching, oneOf, section, string } from '../../util/schemas.ts'
import { optionMistakes } from '../../util/validate.ts'
import * as z from '../../util/zod.ts'

const schema = z.custom((value) => Object(value) === value, 'a schema')

const toolSchema = section({
  name: string,
  description: string,
  inputSchema: schema,
  handler: func,
  schema,
  execute: func,
  roles: z.array(string, "a list of role names, such as ['admin']"),
  auth: oneOf(['identity', 'admin', 'public']),
  requiredScope: matching(SCOPE, "one scope, such as 'orders:refund'"),
  delegable: flag,
  outputSchema: schema,
  annotations: section({
    title: string,
    readOnlyHint: flag,
    destructiveHint: flag,
    idempotentHint: flag,
    openWorldHint: flag,
  }),
  timeoutMs: z
    .number(`a number of milliseconds, above 0 and up to ${MAX_INT32}`)
    .check(z.gt(0), z.lte(MAX_INT32)),
  pure: flag,
  undoable: flag,
})

/** Throws, with every reason, unless `definition` is a tool in one of the three spellings. */
export function assertToolDefinition(definition: unknown): asserts definition is AnyToolDefinition {
  if (!isObject(definition)) {
    throw new Error('A tool must be an object with a name, a description, an inputSchema and a handler.')
  }
  if (!('name' in definition) && isObject(definition.definition)) {
    throw new Error('This is an entry of loadToolsDir or tools.defs. Pass its "definition".')
  }
  const { name } = definition
  // An instance of a class keeps its own state beside the options, so its other keys are no mistakes.
  const options =
    Object.getPrototypeOf(definition) === Object.prototype
      ? definition
      : recordOf(Object.keys(toolSchema.shape), String, (key) => definition[key])
  const mistakes = [...optionMistakes(toolSchema, options), ...combinationMistakes(definition)]
  if (mistakes.length > 0) {
    throw new Error(
      `${typeof name === 'string' ? `Tool ${JSON.stringify(name)}` : 'Tool'}: ${mistakes.join(' ')}`,
    )
  }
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
