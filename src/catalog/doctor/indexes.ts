import { isObject } from '../../util/json.ts'
import type { DataObject, Field, RowScope } from '../model.ts'
import type { PhysicalTable } from '../physical/model.ts'
import type { Finding } from './finding.ts'

/** Every call on an object filters by its scope columns, so each needs an index that starts with it. */
export function findMissingIndexes(object: DataObject, table: PhysicalTable): Finding[] {
  if (table.kind === 'view' || table.kind === 'foreign') return []
  const scoped = object.grants.flatMap(({ read }) => (read ? scopeFields(object, read) : []))
  const fence = object.tenant?.column.name
  // The tenant is in every condition, so an index may start with it and go on to the scope column.
  const isIndexed = ({ column: { name } }: Field) =>
    table.indexes.some(({ columns }) => columns[0] === name || (columns[0] === fence && columns[1] === name))
  return [...new Set(object.tenant ? [object.tenant, ...scoped] : scoped)]
    .filter((field) => !field.column.missing && !isIndexed(field))
    .map(({ name, column }) => ({
      level: 'warning',
      file: object.file,
      place: 'permissions',
      message: `Grants select rows by "${name}", which has no index.`,
      fix: `CREATE INDEX ${table.kind === 'partitioned' ? '' : 'CONCURRENTLY '}ON ${object.table.sql} (${column.sql});`,
    }))
}

function scopeFields(object: DataObject, scope: RowScope): Field[] {
  if (scope.kind === 'all') return []
  if (scope.kind !== 'where') return [scope.field]
  return subjectPaths(scope.filter).flatMap((path) => {
    const [step = ''] = path.split('.', 1)
    return object.fields.get(step) ?? object.relations.get(step)?.own ?? []
  })
}

/** The paths that a filter compares with the subject. A constant, such as a status, seldom gains from an index. */
function subjectPaths(filter: unknown): string[] {
  if (Array.isArray(filter)) return filter.flatMap(subjectPaths)
  if (!isObject(filter)) return []
  return Object.entries(filter).flatMap(([key, value]) => {
    if (key.startsWith('$')) return subjectPaths(value)
    return JSON.stringify(value).includes('"$subject"') ? key : []
  })
}
