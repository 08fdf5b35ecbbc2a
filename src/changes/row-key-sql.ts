import type { Column } from '../catalog/model.ts'
import { keyEqualsSql } from '../filter/values.ts'
import { keySql } from '../grants/statements.ts'

/** Each part of the key that the text `objectId` stands for, in its column's type. */
export function keyPartsSql(key: readonly Column[], objectId: string): string[] {
  return key.map(
    ({ type }, at) => `(${key.length > 1 ? `${objectId}::jsonb->>${at}` : objectId})::${type.sql}`,
  )
}

/** The condition that two lists of values are the same key. */
export function sameKeySql(key: readonly Column[], one: readonly string[], other: readonly string[]): string {
  return key.map((column, at) => `${one[at]} ${keyEqualsSql(column)} ${other[at]}`).join(' AND ') || 'false'
}

export function rowKeySql(key: readonly Column[], alias: string): string[] {
  return key.map((column) => keySql(column, alias))
}

/** The condition that the row `alias` is the one that the text `objectId` stands for. */
export function hasIdSql(key: readonly Column[], alias: string, objectId: string): string {
  return sameKeySql(key, rowKeySql(key, alias), keyPartsSql(key, objectId))
}
