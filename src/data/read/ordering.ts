import { crc32 } from 'node:zlib'
import type { View } from '../../grants/view.ts'
import type { Field } from '../../catalog/model.ts'
import type { Row, SortTerm } from '../../contract/data.ts'
import type { Mask } from '../../contract/policy.ts'
import type { Text } from '../../db/database.ts'
import { allOf, fieldOf, invalidQuery, valueSql } from '../../filter/query-scope.ts'
import { comparableSql, holdsJson, operatorSql } from '../../filter/values.ts'
import { isObject } from '../../util/json.ts'
import type { ReadStatement } from './reader.ts'

interface Term {
  readonly field: Field
  readonly sql: string
  readonly descending: boolean
  readonly nullable: boolean
}

/** A total order over a view's rows `t`. */
export interface Ordering {
  readonly terms: readonly Term[]
  readonly sql: string
  /** Whether a page resumes after the last row's values. Without a key that shows, it resumes at a count. */
  readonly keyed: boolean
  /** Ties a cursor to this object and order. */
  readonly name: string
}

export function checkedSort(sort: readonly SortTerm[] | undefined): readonly SortTerm[] {
  const valid = (term: unknown) =>
    isObject(term) &&
    typeof term.field === 'string' &&
    [undefined, 'asc', 'desc'].includes(term.dir as string)
  if (sort === undefined || (Array.isArray(sort) && sort.every(valid))) return sort ?? []
  throw invalidQuery('"sort" is not valid.', 'Use [{ "field": "name", "dir": "asc" or "desc" }].')
}

export function orderBy(
  statement: ReadStatement,
  view: View,
  sort: readonly SortTerm[] | undefined,
  mask: Mask | undefined,
): Ordering {
  const { object } = view
  const terms: Term[] = []
  const add = (field: Field, descending: boolean) => {
    if (terms.some((term) => term.field === field)) return
    const sql = comparableSql(field.column.type, valueSql(statement, object, field, 't'))
    terms.push({ field, sql, descending, nullable: field.column.nullable || view.partial.has(field) })
  }
  for (const { field: name, dir } of checkedSort(sort)) {
    const field = fieldOf(statement, object, name)
    if (holdsJson(field.type))
      throw invalidQuery(`"${name}" holds JSON, which has no order.`, 'Sort by another field.')
    statement.probe(field)
    add(field, dir === 'desc')
  }
  const masked = ({ name }: Field) => mask !== undefined && Object.hasOwn(mask, name)
  const unique = object.key.length > 0 && object.table.keyIsUnique
  for (const field of object.key) add(field, false)
  const breaksTies = (field: Field) =>
    !masked(field) && !holdsJson(field.type) && !(mask && field.type.mayHoldKeys)
  if (!unique) for (const field of view.fields.values()) if (breaksTies(field)) add(field, false)

  let sql = ''
  let name = object.name
  for (const term of terms) {
    sql += `${sql ? ', ' : 'ORDER BY '}${term.sql}${term.descending ? ' DESC' : ''}`
    name += `${term.descending ? '-' : '+'}${term.field.name}`
  }
  if (!unique) {
    // Rows that are still level would swap places between pages.
    const stored = object.table.kind !== 'view'
    const documents = [...view.fields.values()].filter((field) => !mask && holdsJson(field.type))
    const ties = stored
      ? ['t.tableoid', 't.ctid']
      : documents.map((field) => `${valueSql(statement, object, field, 't')}::text`)
    for (const tie of ties) sql += `${sql ? ', ' : 'ORDER BY '}${tie}`
  }
  // A cursor can be decoded, so it never holds a masked key.
  return { terms, sql, name, keyed: unique && !object.key.some(masked) }
}

/** `position` is the last row of a page, or how many rows came before the next where the order is not keyed. */
export function cursorAfter({ terms, name }: Ordering, position: Row | number): string {
  const place =
    typeof position === 'number' ? position : terms.map(({ field }) => position[field.name] ?? null)
  return Buffer.from(JSON.stringify([crc32(name), place])).toString('base64url')
}

/** The texts of the last row's terms, or a count of rows to skip. */
export function readCursor({ terms, keyed, name }: Ordering, cursor: string): Text[] | number {
  try {
    const [check, place] = JSON.parse(Buffer.from(cursor, 'base64url').toString()) as unknown[]
    if (check === crc32(name)) {
      if (!keyed && typeof place === 'number' && Number.isSafeInteger(place) && place >= 0) return place
      if (keyed && Array.isArray(place) && place.length === terms.length) {
        return terms.map(({ field }, index) =>
          place[index] === null ? null : field.column.type.encode(place[index]),
        )
      }
    }
  } catch {
    // Whatever is wrong with it, the answer below is the same.
  }
  throw invalidQuery(
    'The cursor is not from this search.',
    'Send nextCursor unchanged, with the same object and sort.',
  )
}

/**
 * Conditions that between them hold the rows after `texts`, each once. An index can start from any one of them,
 * though not from their OR. Nulls sort last, and first when descending.
 */
export function afterSql(statement: ReadStatement, { terms }: Ordering, texts: readonly Text[]): string[] {
  const level: string[] = []
  const ranges = terms.flatMap(({ field: { column }, sql, descending, nullable }, index) => {
    const text = texts[index] ?? null
    const value =
      text === null ? undefined : comparableSql(column.type, statement.bind(text, column.type.sql))
    const past = value ? [`${sql} ${operatorSql(column.type, descending ? '<' : '>')} ${value}`] : []
    if (value ? nullable && !descending : descending) past.push(`${sql} IS ${value ? '' : 'NOT '}NULL`)
    const conditions = past.map((condition) => allOf([...level, condition]))
    level.push(value ? `${sql} ${operatorSql(column.type, '=')} ${value}` : `${sql} IS NULL`)
    return conditions
  })
  return ranges.length > 0 ? ranges : ['FALSE']
}
