import type { DataObject, Field, Relation } from '../catalog/model.ts'
import { EngineError } from '../contract/errors.ts'
import { suggestName } from '../util/suggest-name.ts'
import { linkSql } from './links.ts'

/** How a value in a filter becomes PostgreSQL's text. */
export interface Operand {
  readonly sqlType: string
  /** A cache key: operands with the same `form` encode values in the same way. */
  readonly form: string
  encode(value: unknown): string
}

/** The fields, relations and rows that a query may use. A caller's grants limit them; a grant's `where` has all. */
export interface QueryScope {
  fields(object: DataObject): ReadonlyMap<string, Field>
  relations(object: DataObject): ReadonlyMap<string, Relation>
  /** The SQL condition for the rows on which a field is visible, or `undefined` if it is visible on all. */
  shown(object: DataObject, field: Field, alias: string): string | undefined
  /** The condition for the rows that may be seen. */
  rows(object: DataObject, alias: string): string
  source(object: DataObject): string
  /**
   * Called for each field that a query filters, sorts or aggregates by. Throws if that would reveal a masked
   * value.
   */
  probe(field: Field, operand?: unknown): void
  value(value: unknown, operand: Operand): string
  alias(): string
}

export interface FieldPath {
  readonly steps: readonly Relation[]
  readonly object: DataObject
  readonly field: Field
}

export function unknownField(object: DataObject, name: string, known: Iterable<string>): EngineError {
  return new EngineError('data.unknownField', {
    message: `${object.name} has no field "${name.slice(0, 200)}".`,
    hint: suggestName(name, known),
  })
}

export function invalidQuery(message: string, hint: string): EngineError {
  return new EngineError('data.invalidQuery', { message, hint })
}

export function fieldOf(scope: Pick<QueryScope, 'fields'>, object: DataObject, name: string): Field {
  const fields = scope.fields(object)
  const field = fields.get(name)
  if (!field) throw unknownField(object, String(name), fields.keys())
  return field
}

/** Finds a relation by its own name, or by the name of the field that holds it. */
export function relationOf(
  scope: Pick<QueryScope, 'relations'>,
  object: DataObject,
  name: string,
): Relation | undefined {
  const relations = scope.relations(object)
  return relations.get(name) ?? [...relations.values()].find(({ many, own }) => !many && own.name === name)
}

const MAX_STEPS = 8

/** Resolves `customer_id.country`. */
export function followPath(scope: QueryScope, start: DataObject, path: string): FieldPath {
  const steps: Relation[] = []
  let object = start
  let rest = String(path)
  while (!scope.fields(object).has(rest)) {
    const dot = rest.indexOf('.')
    const step = dot < 0 ? undefined : relationOf(scope, object, rest.slice(0, dot))
    if (!step) break
    if (steps.push(step) > MAX_STEPS) {
      throw invalidQuery(`A path may follow at most ${MAX_STEPS} relations.`, 'Start from a nearer object.')
    }
    object = step.object
    rest = rest.slice(dot + 1)
  }
  return { steps, object, field: fieldOf(scope, object, rest) }
}

export function allOf(conditions: readonly (string | undefined)[]): string {
  const real = conditions.filter((condition) => condition !== undefined && condition !== 'TRUE')
  return real.length > 1 ? `(${real.join(' AND ')})` : (real[0] ?? 'TRUE')
}

export function anyOf(conditions: readonly string[]): string {
  return conditions.length > 1 ? `(${conditions.join(' OR ')})` : (conditions[0] ?? 'FALSE')
}

/** The condition that joins the visible rows of a relation, as `to`, to the row `from`. */
export function stepSql(
  scope: QueryScope,
  object: DataObject,
  step: Relation,
  from: string,
  to: string,
): string {
  scope.probe(step.own)
  scope.probe(step.other)
  return allOf([
    linkSql(step.own, `${from}.${step.own.column.sql}`, step.other, `${to}.${step.other.column.sql}`),
    scope.shown(object, step.own, from),
    scope.shown(step.object, step.other, to),
    scope.rows(step.object, to),
  ])
}

/** SQL for a field's value, or null on rows where the field is hidden. */
export function valueSql(scope: QueryScope, object: DataObject, field: Field, alias: string): string {
  const column = `${alias}.${field.column.sql}`
  const shown = scope.shown(object, field, alias)
  return shown ? `(CASE WHEN ${shown} THEN ${column} END)` : column
}
