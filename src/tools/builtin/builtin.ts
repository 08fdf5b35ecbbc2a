import type { View } from '../../grants/view.ts'
import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import type { ToolOptions } from '../../contract/tool.ts'
import type { Call } from '../../call/call.ts'
import type { Work } from '../../call/context.ts'

/** One of the engine's own tools. It takes the same path as any other, but works on the transaction itself. */
export interface Builtin<Args = JsonObject>
  extends Pick<ToolOptions, 'name' | 'description' | 'auth' | 'annotations'> {
  readonly properties: Readonly<Record<string, JsonSchema>>
  readonly required?: readonly string[]
  readonly scope?: 'records:read' | 'records:write'
  /** It takes `dry_run` and `idempotency_key`. */
  readonly writes?: true
  /** No policy covers it. */
  readonly ungoverned?: true
  readonly unaudited?: true
  /** For a write that reads only the rows which it locks: the objects that it writes to. */
  objectsOf?(args: Args): readonly string[]
  /** Whether it is worth listing for a subject with these grants. */
  listed?(views: readonly View[], hasPolicies: boolean): boolean
  /** Refuses a request that is too large, before any work goes into validating it. */
  checkSize?(call: Call, raw: JsonObject | undefined): void
  /** Gives JSON text from a statement that concurrent calls share, or undefined to have `run` called. */
  shared?(args: Args, work: Work): Promise<string | undefined> | undefined
  /** Gives a value, or its JSON text. */
  run(args: Args, work: Work): object | Promise<object | string>
}

/** Its arguments have passed `properties` by the time it runs, which is what makes them `Args`. */
export function defineBuiltin<Args>(builtin: Builtin<Args>): Builtin {
  return builtin as Builtin
}

export const OBJECT = { type: 'string', description: 'A name from list_objects.' }

const SCALARS = [{ type: 'string' }, { type: 'number' }, { type: 'boolean' }]

export const ID = {
  description:
    "The key's value, or an object of the key's fields when there are several. Send large numbers as text.",
  anyOf: [...SCALARS, { type: 'object' }, { type: 'array', items: { anyOf: SCALARS } }],
}

export const WRITE_OPTIONS = {
  dry_run: { type: 'boolean', description: 'Show the changes and the verdict, and commit nothing.' },
  idempotency_key: { type: 'string', description: 'A repeat with the same key gives the first result.' },
}
