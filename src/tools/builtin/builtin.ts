import { canonicalArguments } from '../../data/canonical-arguments.ts'
import { jsonResult } from '../../util/tool-result.ts'
import { normalizeTool } from '../definition/normalize-tool.ts'
import type { Work } from '../registered-tool.ts'
import type { Omissions } from '../../visibility/omitted.ts'
import type { SingleRow } from '../registered-tool.ts'
import { textResult } from '../../util/tool-result.ts'
import { needsExecutor } from '../registered-tool.ts'
import { andThen } from '../../util/and-then.ts'
import { asObject } from '../../util/json.ts'
import { jsonText } from '../../util/json.ts'
import type { Settings } from '../../contract/config.ts'
import type { RegisteredTool } from '../registered-tool.ts'
import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import type { ToolOptions } from '../../contract/tool.ts'

interface Builtin<Args>
  extends Pick<ToolOptions, 'name' | 'description' | 'auth' | 'annotations'>,
    Pick<RegisteredTool, 'ungoverned' | 'unaudited' | 'listed'> {
  readonly properties: Readonly<Record<string, JsonSchema>>
  readonly required?: readonly string[]
  /** A tool that needs `records:write` also takes `dry_run` and `idempotency_key`. */
  readonly scope?: 'records:read' | 'records:write'
  objectsOf?(args: Args): readonly string[]
  singleRow?(args: Args): SingleRow | undefined
  /** Refuses a request that is too large, before any work goes into validating it. */
  checkSize?(raw: JsonObject | undefined, limits: Settings['limits']): void
  /** Gives a value, or its JSON text. */
  run(args: Args, work: Work): object | Promise<object | string>
}

const WRITE_OPTIONS = {
  dry_run: { type: 'boolean', description: 'Show the changes and the verdict, and commit nothing.' },
  idempotency_key: { type: 'string', description: 'A repeat with the same key gives the first result.' },
}

/** One of the engine's own tools. It takes the same path as any other, but works on the transaction itself. */
export function defineBuiltin<Args>(typed: Builtin<Args>): RegisteredTool {
  // The arguments have passed `properties` by the time that these run, which is what makes them `Args`.
  const { name, description, auth, annotations, properties, required, checkSize, run, ...traits } =
    typed as Builtin<JsonObject>
  const writes = traits.scope === 'records:write'
  const tool = normalizeTool({
    name,
    description,
    auth,
    pure: true,
    inputSchema: {
      type: 'object',
      properties: { ...properties, ...(writes && WRITE_OPTIONS) },
      ...(required && { required }),
    },
    annotations: { readOnlyHint: !writes, openWorldHint: false, ...annotations },
    handler: needsExecutor,
  })
  return {
    ...traits,
    tool,
    kind: writes ? 'write' : 'read',
    readArguments(raw, _trusted, { settings, viewers }, subject) {
      checkSize?.(asObject(raw), settings.limits)
      return andThen(tool.parse(raw), (parsed) => {
        const { dry_run: dryRun, idempotency_key: key, ...rest } = parsed.args
        const args = canonicalArguments(viewers(subject), rest)
        return { args, input: args, dryRun: dryRun === true, idempotencyKey: key as string | undefined }
      })
    },
    storedArguments: writes ? storedWrite : storedRead,
    async run(args, work) {
      const value = await run(args as JsonObject, work)
      return typeof value === 'string' ? textResult(value) : jsonResult(value)
    },
  }
}

function storedRead(args: JsonObject, omissions: Omissions): JsonObject {
  // A cursor holds the values that its search is sorted by.
  const secretCursor = args.cursor !== undefined && omissions.namedIn(jsonText(args.sort))
  return omissions.scrub(secretCursor ? { ...args, cursor: '[omitted]' } : args)
}

function storedWrite(args: JsonObject, omissions: Omissions): JsonObject {
  const scrub = (step: JsonObject) => omissions.scrub(step, [], step.object)
  return Array.isArray(args.operations) ? { ...args, operations: args.operations.map(scrub) } : scrub(args)
}

export const OBJECT = { type: 'string', description: 'A name from list_objects.' }

const SCALARS = [{ type: 'string' }, { type: 'number' }, { type: 'boolean' }]

export const ID = {
  description:
    "The key's value, or an object of the key's fields when there are several. Send large numbers as text.",
  anyOf: [...SCALARS, { type: 'object' }, { type: 'array', items: { anyOf: SCALARS } }],
}
