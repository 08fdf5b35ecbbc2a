import type { Problem } from '../../contract/problems.ts'
import { MIGRATIONS } from '../../db/migrations/index.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { isSystemTable } from '../files/object.ts'
import { labelOf, type TableName } from '../physical/model.ts'
import type { RelationRow } from '../physical/queries.ts'
import { matcher, snakeCase } from './names.ts'

export interface Selection {
  /** Every schema when empty. */
  readonly schemas: readonly string[]
  /** Table names, `schema.table` or object names, in which `*` stands for any text. Everything when empty. */
  readonly include: readonly string[]
  readonly exclude: readonly string[]
}

const spellingsOf = (table: TableName): string[] => [table.name, labelOf(table), snakeCase(table.name)]

/** Partitions, and the tables of extensions, are never objects. */
export const mayBeObject = ({ root, fromExtension }: RelationRow): boolean => root === null && !fromExtension

/** Leaves out the engine's own tables, in each schema that has a `weavekit_migrations` table. */
export function withoutEngineTables(relations: readonly RelationRow[]): RelationRow[] {
  const ledger = 'weavekit_migrations'
  const names = new Set([ledger])
  for (const { statements } of MIGRATIONS) {
    statements((name) => {
      names.add(`weavekit_${name}`)
      return name
    })
  }
  const homes = new Set(relations.filter(({ name }) => name === ledger).map(({ schema }) => schema))
  return relations.filter(({ schema, name }) => !(homes.has(schema) && names.has(name)))
}

export function selector({ schemas, include, exclude }: Selection): (table: TableName) => boolean {
  const [wanted, unwanted] = [include.map(matcher), exclude.map(matcher)]
  return (table) => {
    const names = spellingsOf(table)
    if (schemas.length > 0 && !schemas.includes(table.schema)) return false
    return (
      (wanted.length === 0 || wanted.some((matches) => matches(names))) &&
      !unwanted.some((matches) => matches(names))
    )
  }
}

/** A misspelt `--exclude` would publish the table that it was meant to keep out, so each name must match. */
export function checkSelection(
  selection: Selection,
  tables: readonly TableName[],
  schemas: Iterable<string>,
): Problem[] {
  const known = [...schemas]
  const names = tables.map(({ name }) => name)
  const unmatched = (file: string, patterns: readonly string[]): Problem[] =>
    patterns
      .filter((pattern) => !pattern.includes('*') && !tables.map(spellingsOf).some(matcher(pattern)))
      .map((pattern) => ({
        file,
        message: `There is no table "${pattern}".`,
        fix: suggestName(pattern, names),
      }))
  return [
    ...selection.schemas
      .filter((schema) => !known.includes(schema))
      .map((schema) => ({
        file: '--schema',
        message: `There is no schema "${schema}".`,
        fix: suggestName(schema, known),
      })),
    ...unmatched('--include', selection.include),
    ...unmatched('--exclude', selection.exclude),
  ]
}

export function whyUnusable({ name, readable, populated }: RelationRow): string | undefined {
  if (isSystemTable(name))
    return 'names that start with weavekit_ are kept for the engine; rename it, or put a view over it'
  if (!readable) return 'this database role may not read it, or only some of its columns'
  return populated ? undefined : 'it holds no data yet; run REFRESH MATERIALIZED VIEW, and introspect again'
}
