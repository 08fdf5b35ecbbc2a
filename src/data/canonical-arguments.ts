import type { Viewer } from '../grants/viewer.ts'
import type { Field } from '../catalog/model.ts'
import type { JsonObject } from '../contract/json.ts'
import { isObject, parseJson } from '../util/json.ts'
import { listIn } from './record-id.ts'

/** The kinds that accept several spellings of one value, and have a single right one. */
const RESPELT = new Set(['integer', 'bigint', 'float', 'boolean', 'uuid'])

function canonicalValue(field: Field | undefined, value: unknown): unknown {
  if (!field || value === null || !RESPELT.has((field.type.element ?? field.type).kind)) return value
  try {
    return field.type.decode(field.type.encode(value))
  } catch {
    // The write itself will say what is wrong with it.
    return value
  }
}

function canonicalRow(known: ReadonlyMap<string, Field>, row: unknown): unknown {
  if (!isObject(row)) return row
  let result = row
  for (const name in row) {
    const value = canonicalValue(known.get(name), row[name])
    if (value !== row[name]) result = { ...result, [name]: value }
  }
  return result
}

function canonicalId(key: readonly Field[], id: unknown): unknown {
  const [first] = key
  if (key.length === 1 && first) {
    const named = isObject(id) && Object.keys(id).length === 1 && Object.hasOwn(id, first.name)
    return canonicalValue(first, named ? id[first.name] : listIn(first.type, id))
  }
  const fields = new Map(key.map((field) => [field.name, field]))
  return canonicalRow(fields, typeof id === 'string' ? (parseJson(id) ?? id) : id)
}

/**
 * A built-in call's id and values as they will be understood, so that `"0"` cannot slip past a policy which
 * tests for `0`, nor a rejected call come back in another spelling.
 */
export function canonicalArguments(viewer: Viewer, args: JsonObject): JsonObject {
  if (Array.isArray(args.operations)) {
    return {
      ...args,
      operations: args.operations.map((operation: JsonObject) => canonicalArguments(viewer, operation)),
    }
  }
  const { profile } = viewer
  const object = profile.rules.catalog.objects.get(args.object as string)
  const view = object && profile.view(object)
  if (!view) return args
  let result = args
  for (const name of ['id', 'data', 'changes', 'if_match']) {
    const given = args[name]
    if (given === undefined) continue
    const value = name === 'id' ? canonicalId(view.object.key, given) : canonicalRow(view.known, given)
    if (value !== given) result = { ...result, [name]: value }
  }
  return result
}
