import type { DataObject, Relation } from '../catalog/model.ts'
import { EngineError } from '../contract/errors.ts'
import type { JsonObject } from '../contract/json.ts'
import { isObject } from '../util/json.ts'
import { conditionSql, negate } from './conditions.ts'
import {
  allOf,
  anyOf,
  followPath,
  invalidQuery,
  type QueryScope,
  relationOf,
  stepSql,
} from './query-scope.ts'
import { invalidValue } from './values.ts'

const EXAMPLE = 'A filter looks like { "status": "open", "total": { "gt": 100 } }.'

/** Tells `{ gt: 5 }` from values that happen to be objects: a Date, a Buffer or `{ $subject }`. */
function isOperatorMap(value: unknown): value is JsonObject {
  return isObject(value) && !(value instanceof Date) && !ArrayBuffer.isView(value) && !('$subject' in value)
}

/** Compiles a filter to a condition on the row `alias`. */
export function filterSql(
  scope: QueryScope,
  root: DataObject,
  rootAlias: string,
  rootFilter: unknown,
  maxConditions: number,
): string {
  let conditions = 0

  function count(): void {
    if (++conditions <= maxConditions) return
    throw new EngineError('limit.exceeded', {
      message: `The filter has more than ${maxConditions} conditions (limits.filterConditions).`,
      hint: 'Use { "in": [...] } for many values of one field.',
    })
  }

  function group(object: DataObject, alias: string, filter: unknown): string {
    if (!isObject(filter)) throw invalidQuery('A filter must be an object.', EXAMPLE)
    const entries = Object.entries(filter)
    if (entries.length === 0) count()
    return allOf(entries.map(([key, value]) => entry(object, alias, key, value)))
  }

  function entry(object: DataObject, alias: string, key: string, value: unknown): string {
    if (key === '$not') {
      count()
      return negate(group(object, alias, value))
    }
    if (key === '$and' || key === '$or') {
      if (!Array.isArray(value)) throw invalidQuery(`${key} takes a list of filters.`, EXAMPLE)
      if (value.length < 2) count()
      return (key === '$and' ? allOf : anyOf)(value.map((part) => group(object, alias, part)))
    }
    const relation = scope.fields(object).has(key) ? undefined : relationOf(scope, object, key)
    return relation ? quantified(object, alias, relation, value) : tests(object, alias, key, value)
  }

  function exists(
    object: DataObject,
    from: string,
    step: Relation,
    inner: (alias: string) => string,
  ): string {
    count()
    const to = scope.alias()
    const condition = allOf([stepSql(scope, object, step, from, to), inner(to)])
    return `EXISTS (SELECT FROM ${scope.source(step.object)} ${to} WHERE ${condition})`
  }

  function quantified(object: DataObject, alias: string, relation: Relation, value: unknown): string {
    const parts = isObject(value) ? Object.entries(value) : []
    if (parts.length === 0 || parts.some(([word]) => word !== 'some' && word !== 'none')) {
      throw invalidQuery(
        `"${relation.name}" is a relation, not a field.`,
        `Use { "${relation.name}": { "some": filter } }, { "none": filter }, or a path such as "${relation.name}.field".`,
      )
    }
    return allOf(
      parts.map(([word, filter]) => {
        const found = exists(object, alias, relation, (to) => group(relation.object, to, filter))
        return word === 'some' ? found : negate(found)
      }),
    )
  }

  function tests(start: DataObject, startAlias: string, path: string, given: unknown): string {
    const { steps, object, field } = followPath(scope, start, path)
    const operators = isOperatorMap(given) ? Object.entries(given) : [['eq', given] as const]
    if (operators.length === 0) throw invalidQuery(`The condition on "${path}" is empty.`, EXAMPLE)
    if (Array.isArray(given) && !field.type.element && field.type.kind !== 'json') {
      throw invalidQuery(`"${path}" holds one value, but was given a list.`, 'Use { "in": [...] }.')
    }

    const test = (alias: string, operator: string, value: unknown): string => {
      count()
      // Dropping the condition would widen the filter to rows that were never meant.
      if (value === undefined)
        throw invalidQuery(`The value for "${path}" is undefined.`, 'Use null to test for null.')
      scope.probe(field, value)
      try {
        return conditionSql(operator, { scope, field, column: `${alias}.${field.column.sql}`, value })
      } catch (cause) {
        throw invalidValue(field, cause)
      }
    }
    const walk = (from: DataObject, alias: string, depth: number): string => {
      const step = steps[depth]
      if (step) return exists(from, alias, step, (to) => walk(step.object, to, depth + 1))
      const own = operators.map(([operator, value]) => test(alias, operator, value))
      return allOf([scope.shown(object, field, alias), ...own])
    }
    return walk(start, startAlias, 0)
  }

  return rootFilter === undefined ? 'TRUE' : group(root, rootAlias, rootFilter)
}
