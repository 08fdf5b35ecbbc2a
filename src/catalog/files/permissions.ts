import type { JsonObject } from '../../contract/json.ts'
import type { Report } from '../../contract/problems.ts'
import { isObject } from '../../util/json.ts'
import { validate } from '../../util/validate.ts'
import type * as z from '../../util/zod.ts'
import { type GrantDeclaration, grantSchema, type ScopeDeclaration } from './declaration.ts'

export function parsePermissions(permissions: JsonObject, report: Report): GrantDeclaration[] {
  return Object.entries(permissions).flatMap(([role, grants]) => {
    const place = `permissions.${role}`
    if (!Array.isArray(grants)) return parseGrant(grants, role, place, report)
    return grants.flatMap((grant, index) => parseGrant(grant, role, `${place}[${index}]`, report))
  })
}

function parseGrant(value: unknown, role: string, place: string, report: Report): GrantDeclaration[] {
  const grant = validate(grantSchema, value, report, { at: place })
  if (!grant) return []
  // As written, since `grant` lacks any wrong value that has been reported already.
  const { read } = value as JsonObject
  if (isObject(read) && 'where' in read === 'via' in read) {
    const fix = 'Write { "where": filter } or { "via": "relation_field" }; a filter can follow relations too.'
    report(`${place}.read`, 'A scope has either "where" or "via".', fix)
  }
  const needsRows = (['update', 'delete', 'undo'] as const).find((operation) => grant[operation])
  if (needsRows && !read) {
    const fix = 'Add "read": "all", "own", "team", { "where": … } or { "via": … }.'
    report(
      `${place}.${needsRows}`,
      `"${needsRows}" applies to the rows of "read", which this grant lacks.`,
      fix,
    )
  }
  if (grant.fields?.include && grant.fields.exclude)
    report(`${place}.fields`, '"fields" has both "include" and "exclude".', 'Keep one of them.')
  return [{ role, place, ...grant, read: scopeOf(grant) }]
}

function scopeOf({ read }: z.output<typeof grantSchema>): ScopeDeclaration | undefined {
  if (!read) return undefined
  if (typeof read !== 'object') return { kind: read === true ? 'all' : read }
  if (read.where) return { kind: 'where', filter: read.where }
  return read.via === undefined ? undefined : { kind: 'via', field: read.via }
}
