import type { RowImage } from '../audit/event.ts'
import type { Column, Table } from '../catalog/model.ts'
import type { Text } from '../db/database.ts'
import { textSql } from '../filter/values.ts'
import { recordOf } from '../util/json.ts'

/** A table without those that inherit from it, which neither writes nor foreign keys reach. */
export function ownRowsSql({ sql, inherited }: Table): string {
  return inherited ? `ONLY ${sql}` : sql
}

/** The text of each column of the row `alias`, as an array. */
export function textsSql(columns: readonly Column[], alias: string): string {
  return `ARRAY[${columns.map(({ sql, type }) => textSql(type, `${alias}.${sql}`)).join(', ')}]::text[]`
}

/** Reads `to_json` of what `textsSql` gives for all of a table's columns. */
export function parseImage({ columns }: Table, json: string): RowImage {
  const texts = JSON.parse(json) as Text[]
  let index = 0
  return recordOf(
    columns,
    ({ name }) => name,
    () => texts[index++] ?? null,
  )
}

export function textsOf(columns: readonly Column[], image: RowImage): Text[] {
  return columns.map(({ name }) => image[name] ?? null)
}

export function pick(image: RowImage, names: readonly string[]): RowImage {
  return recordOf(names, String, (name) => (Object.hasOwn(image, name) ? image[name] : undefined))
}
