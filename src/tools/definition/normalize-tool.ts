import { messageOf } from '../../contract/errors.ts'
import type { JsonObject } from '../../contract/json.ts'
import { isObject } from '../../util/json.ts'
import { checkJsonSchema } from './schema-json.ts'
import { isStandardSchema } from './schema-standard.ts'
import type { AnyToolDefinition, SchemaTool, Tool, ToolContext } from '../../contract/tool.ts'
import { toolInput } from './tool-input.ts'
import { assertToolDefinition } from './tool-options.ts'
import { toolOutput } from './tool-output.ts'

const ENGINE_NAME = /^[a-z][a-z0-9_]{0,63}$/

const tools = new WeakMap<object, Tool>()

/** Turns a definition in any of the three spellings into a `Tool`. Throws with the reason if it cannot. */
export function normalizeTool(definition: unknown): Tool {
  const known = isObject(definition) && tools.get(definition)
  if (known) return known
  assertToolDefinition(definition)
  const { name, description, roles, requiredScope, delegable, annotations, timeoutMs } = definition
  const [inputKey, input] = inputOf(definition)
  const tool: Tool = {
    name,
    description,
    roles,
    requiredScope,
    delegable,
    annotations,
    timeoutMs,
    auth: definition.auth ?? 'identity',
    pure: definition.pure ?? false,
    undoable: definition.undoable ?? true,
    definition,
    run: runnerOf(definition),
    ...explained(name, inputKey, () => toolInput(input, definition)),
    ...explained(name, 'outputSchema', () => toolOutput(definition)),
  }
  tools.set(definition, tool)
  return tool
}

/** Throws unless an engine can take the tool's name and JSON Schemas. It loads the validator, so built-in tools skip it. */
export function checkTool({ name, definition }: Tool): void {
  if (!ENGINE_NAME.test(name)) {
    throw new Error(
      `Tool ${JSON.stringify(name)}: Its name must match ^[a-z][a-z0-9_]*$ and have at most 64 characters, such as "refund_order".`,
    )
  }
  for (const [key, schema] of [inputOf(definition), ['outputSchema', definition.outputSchema] as const]) {
    if (isObject(schema) && !isStandardSchema(schema)) explained(name, key, () => checkJsonSchema(schema))
  }
}

function inputOf(definition: AnyToolDefinition): readonly [key: string, schema: unknown] {
  return 'schema' in definition ? ['schema', definition.schema] : ['inputSchema', definition.inputSchema]
}

function runnerOf(definition: AnyToolDefinition): Tool['run'] {
  if ('schema' in definition) return (input, ctx) => definition.execute(input, ctx)
  if (takesInput(definition)) return (input, ctx) => definition.handler(input, ctx)
  // The caller has put the input in `ctx.args`, and this spelling's input is always an object.
  return (_, ctx) => definition.handler(ctx as ToolContext<JsonObject>)
}

function takesInput(definition: { readonly inputSchema: unknown }): definition is SchemaTool {
  return isStandardSchema(definition.inputSchema)
}

function explained<T>(tool: string, key: string, read: () => T): T {
  try {
    return read()
  } catch (cause) {
    throw new Error(`Tool "${tool}": its ${key} cannot be used. ${messageOf(cause)}`, { cause })
  }
}
