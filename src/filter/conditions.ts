import type { Field, ValueType } from '../catalog/model.ts'
import { arrayText } from '../db/sql.ts'
import { suggestName } from '../util/suggest-name.ts'
import { anyOf, invalidQuery, type QueryScope, type Operand } from './query-scope.ts'
import { comparableSql, comparisonSql, holdsJson, isNullSql, operatorSql } from './values.ts'

interface Condition {
  readonly scope: QueryScope
  readonly field: Field
  readonly column: string
  readonly value: unknown
}

export function scalarOperand(type: ValueType): Operand {
  return {
    sqlType: type.sql,
    form: `${type.sql} ${type.options?.join() ?? ''}`,
    encode: (value) => type.encode(value),
  }
}

function listOperand(type: ValueType): Operand {
  return {
    sqlType: type.element ? 'text[]' : `${type.sql}[]`,
    form: `list ${scalarOperand(type).form}`,
    encode(value) {
      if (!Array.isArray(value)) throw new TypeError('a list')
      return arrayText(value.map((item) => type.encode(item)))
    },
  }
}

function patternOperand(prefix: string): Operand {
  return {
    sqlType: 'text',
    form: `pattern ${prefix}`,
    encode(value) {
      if (typeof value !== 'string' || value.includes('\0')) throw new TypeError('text to look for')
      return `${prefix}${value.replace(/[\\%_]/g, '\\$&')}%`
    },
  }
}

function compare({ scope, field, column, value }: Condition, operator: string): string {
  const type = field.type.operand ?? field.type
  if (value === null) throw new TypeError('a value, since null has no order')
  return comparisonSql(type, column, operator, scope.value(value, scalarOperand(type)))
}

function equals(test: Condition): string {
  return test.value === null ? isNullSql(test.field.type, test.column) : compare(test, '=')
}

function among(test: Condition): string {
  const { scope, field, column, value } = test
  const type = field.type.operand ?? field.type
  const items = Array.isArray(value) ? value.filter((item) => item !== null) : value
  const list = scope.value(items, listOperand(type))
  const found =
    type.ordered && !type.element
      ? `${comparableSql(type, column)} ${operatorSql(type, '=')} ANY(${list})`
      : `${comparableSql(type, column)} IN (SELECT ${comparableSql(type, `item::${type.sql}`)} FROM unnest(${list}) item)`
  return Array.isArray(value) && value.includes(null) ? anyOf([found, isNullSql(type, column)]) : found
}

function matches({ scope, column, value }: Condition, operator: string, prefix: string): string {
  return `${column}::text COLLATE "default" ${operator} ${scope.value(value, patternOperand(prefix))}`
}

function contains(test: Condition): string {
  const { scope, field, column, value } = test
  const { type } = field
  if (type.kind === 'json') return compare(test, '@>')
  if (!type.element) return matches(test, 'LIKE', '%')
  const operand: Operand = {
    sqlType: type.sql,
    form: `items ${type.sql}`,
    encode: (items) => type.encode(Array.isArray(items) ? items : [items]),
  }
  return `${column}::${type.sql} @> ${scope.value(value, operand)}`
}

/** Unlike SQL's NOT, this is true when the condition is null, so `ne` also finds rows where the field is null. */
export function negate(condition: string): string {
  return condition.startsWith('EXISTS (') ? `NOT ${condition}` : `(${condition}) IS NOT TRUE`
}

const OPERATORS = new Map<string, (test: Condition) => string>([
  ['eq', equals],
  ['ne', (test) => (test.value === null ? `NOT (${equals(test)})` : negate(equals(test)))],
  ['gt', (test) => compare(test, '>')],
  ['gte', (test) => compare(test, '>=')],
  ['lt', (test) => compare(test, '<')],
  ['lte', (test) => compare(test, '<=')],
  ['in', among],
  ['nin', (test) => negate(among(test))],
  ['like', (test) => matches(test, 'ILIKE', '%')],
  ['startsWith', (test) => matches(test, 'LIKE', '')],
  ['contains', contains],
])

// Ordering or searching a document as text would reach into keys that a mask hides.
const JSON_OPERATORS = new Set(['eq', 'ne', 'in', 'nin', 'contains'])

/** The SQL for one `{ op: value }` on a field. A value of the wrong type throws a `TypeError`. */
export function conditionSql(operator: string, test: Condition): string {
  const build = OPERATORS.get(operator)
  const { name, type } = test.field
  if (holdsJson(type) && !JSON_OPERATORS.has(operator)) {
    throw invalidQuery(
      `"${operator.slice(0, 100)}" is not an operator for the JSON field "${name}".`,
      'Use { "contains": … } for a part of the document, or { "eq": … } for the whole.',
    )
  }
  if (!build) {
    throw invalidQuery(
      `"${operator.slice(0, 100)}" on "${name}" is not a filter operator.`,
      suggestName(operator, OPERATORS.keys()),
    )
  }
  return build(test)
}
