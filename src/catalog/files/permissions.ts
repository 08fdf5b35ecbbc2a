import { isObject } from '../../util/json.ts'
import type { GrantDeclaration, ScopeDeclaration } from './declaration.ts'
import { type Report, Section } from './section.ts'

const KEYS = ['read', 'create', 'update', 'delete', 'undo', 'fields', 'through', 'description']

export function parsePermissions(object: Section): GrantDeclaration[] {
  const permissions = object.read(
    'permissions',
    isObject,
    'an object with a grant, or a list of them, for each role',
  )
  return Object.entries(permissions ?? {}).flatMap(([role, grants]) => {
    const place = `permissions.${role}`
    if (!Array.isArray(grants)) return parseGrant(grants, role, place, object.report) ?? []
    return grants.flatMap(
      (grant, index) => parseGrant(grant, role, `${place}[${index}]`, object.report) ?? [],
    )
  })
}

function parseGrant(
  value: unknown,
  role: string,
  place: string,
  report: Report,
): GrantDeclaration | undefined {
  const grant = Section.open(value, place, KEYS, report)
  if (!grant) return undefined
  const fields = grant.has('fields')
    ? Section.open(grant.values.fields, grant.placeOf('fields'), ['include', 'exclude'], report)
    : undefined
  if (fields?.has('include') && fields.has('exclude')) {
    grant.problem('fields', '"fields" has both "include" and "exclude".', 'Keep one of them.')
  }
  const declaration: GrantDeclaration = {
    role,
    place,
    read: parseScope(grant),
    include: fields?.list('include'),
    exclude: fields?.list('exclude'),
    create: parseWrite(grant, 'create'),
    update: parseWrite(grant, 'update'),
    delete: grant.flag('delete') ?? false,
    undo: grant.flag('undo') ?? false,
    through: grant.list('through', 'a list of tool names'),
  }
  const needsRows = (['update', 'delete', 'undo'] as const).find((operation) => declaration[operation])
  if (needsRows && !grant.values.read) {
    const fix = 'Add "read": "all", "own", "team", { "where": … } or { "via": … }.'
    grant.problem(needsRows, `"${needsRows}" applies to the rows of "read", which this grant lacks.`, fix)
  }
  return declaration
}

function parseWrite(grant: Section, key: 'create' | 'update'): boolean | readonly string[] {
  const value = grant.values[key]
  return typeof value === 'boolean' ? value : (grant.list(key, 'true, or a list of field names') ?? false)
}

function parseScope(grant: Section): ScopeDeclaration | undefined {
  const { read } = grant.values
  if (read === undefined || read === false) return undefined
  if (read === true) return { kind: 'all' }
  if (!isObject(read)) {
    const kind = grant.choice('read', ['all', 'own', 'team'])
    return kind && { kind }
  }
  const scope = Section.open(read, grant.placeOf('read'), ['where', 'via'], grant.report)
  if (scope?.has('where') === scope?.has('via')) {
    const fix = 'Write { "where": filter } or { "via": "relation_field" }; a filter can follow relations too.'
    return grant.problem('read', 'A scope has either "where" or "via".', fix)
  }
  const filter = scope?.read('where', isObject, 'a filter, such as { "status": "open" }')
  const field = scope?.text('via')
  if (filter) return { kind: 'where', filter }
  return field === undefined ? undefined : { kind: 'via', field }
}
