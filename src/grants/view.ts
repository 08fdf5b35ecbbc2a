import type { DataObject, Field, Grant, Relation } from '../catalog/model.ts'
import type { Operation } from '../contract/data.ts'
import type { Rules } from './rules.ts'

/**
 * `subject` applies the grants as written. `policy` shows every field of the same rows, and `tenant` every
 * row of the subject's tenant.
 */
export type ViewMode = 'subject' | 'policy' | 'tenant'

/** One object under one profile's grants. */
export interface View {
  readonly profile: Profile
  readonly object: DataObject
  /** The grants in force. */
  readonly grants: readonly Grant[]
  /** Whether any of the subject's roles has a read grant, even one that matches no row. */
  readonly readable: boolean
  /** The fields that show on at least some rows. */
  readonly fields: ReadonlyMap<string, Field>
  /** The fields that show only on the rows of certain grants. */
  readonly partial: ReadonlyMap<Field, readonly Grant[]>
  /** The fields that the subject may know of: the readable ones, and those that it can only write. */
  readonly known: ReadonlyMap<string, Field>
}

/**
 * The permissions shared by all subjects that have the same roles and the same attributes set. SQL is compiled
 * once for each profile.
 */
export class Profile {
  readonly rules: Rules
  readonly #roles: readonly string[]
  readonly #has: readonly boolean[]
  readonly #mode: ViewMode
  readonly #views = new Map<DataObject, View | undefined>()
  readonly #relations = new Map<DataObject, ReadonlyMap<string, Relation>>()

  constructor(rules: Rules, roles: readonly string[], has: readonly boolean[], mode: ViewMode) {
    this.rules = rules
    this.#roles = roles
    this.#has = has
    this.#mode = mode
  }

  view(object: DataObject): View | undefined {
    return this.#views.getOrInsertComputed(object, () => this.#build(object))
  }

  views(): View[] {
    return [...this.rules.catalog.objects.values()].flatMap((object) => this.view(object) ?? [])
  }

  /** The relations whose fields are visible on both sides. */
  relations(object: DataObject): ReadonlyMap<string, Relation> {
    const shows = (owner: DataObject, field: Field) => this.view(owner)?.fields.has(field.name)
    const isVisible = ([, step]: [string, Relation]) =>
      shows(object, step.own) && shows(step.object, step.other)
    return this.#relations.getOrInsertComputed(object, () => new Map([...object.relations].filter(isVisible)))
  }

  #build(object: DataObject): View | undefined {
    if (this.#mode === 'tenant') {
      const lacksTenant = object.tenant && !this.#has[this.rules.marker(object.tenant).index]
      // Without a tenant, refuse the read. An empty result would let a policy's tenant-wide cap pass.
      return lacksTenant ? undefined : viewOf(this, object, [tenantGrant(object)], [])
    }
    const held = object.grants.filter((grant) => this.#roles.includes(grant.role))
    if (held.length === 0) return undefined
    const inForce = held.filter((grant) =>
      this.rules.requiredBindings(grant)?.every(({ index }) => this.#has[index]),
    )
    const everyField = new Set(object.fields.values())
    const widen = (grant: Grant) => (this.#mode === 'policy' ? { ...grant, fields: everyField } : grant)
    return viewOf(this, object, inForce.map(widen), held.map(widen))
  }
}

function viewOf(
  profile: Profile,
  object: DataObject,
  grants: readonly Grant[],
  held: readonly Grant[],
): View {
  const inForce = grants.filter((grant) => grant.read)
  // With no grant in force, the object has no rows, but still lists the fields that the roles could read.
  const readers = inForce.length > 0 ? inForce : held.filter((grant) => grant.read)
  const fields = new Map<string, Field>()
  const known = new Map<string, Field>()
  const partial = new Map<Field, readonly Grant[]>()
  for (const field of object.fields.values()) {
    const showing = readers.filter((grant) => grant.fields.has(field))
    if (showing.length > 0) fields.set(field.name, field)
    const everywhere = showing.length === readers.length || showing.some(({ read }) => read?.kind === 'all')
    if (showing.length > 0 && !everywhere && inForce.length > 0) partial.set(field, showing)
    const written = grants.some((grant) => lists(grant, 'create', field) || lists(grant, 'update', field))
    if (showing.length > 0 || written) known.set(field.name, field)
  }
  return { profile, object, grants, readable: readers.length > 0, fields, partial, known }
}

/** An object with no tenant field of its own belongs to the tenant of the parent that it is read through. */
function tenantGrant(object: DataObject): Grant {
  const scopes = object.tenant ? [] : object.grants.map(({ read }) => read)
  const via = scopes.find((scope) => scope?.kind === 'via' && reachesTenant(scope.field, [object]))
  return {
    role: '',
    place: '',
    read: via ?? { kind: 'all' },
    fields: new Set(object.fields.values()),
    create: false,
    update: false,
    delete: false,
    undo: false,
    through: undefined,
  }
}

function reachesTenant({ relation }: Field, path: readonly DataObject[]): boolean {
  if (!relation || path.includes(relation.object)) return false
  const { object } = relation
  return (
    object.tenant !== undefined ||
    object.grants.some(({ read }) => read?.kind === 'via' && reachesTenant(read.field, [...path, object]))
  )
}

function lists(grant: Grant, operation: 'create' | 'update', field: Field): boolean {
  const allowed = grant[operation]
  return typeof allowed === 'boolean' ? allowed && grant.fields.has(field) : allowed.has(field)
}

/** Whether a grant lets a field be given a value of the caller's choosing. */
export function covers(
  object: DataObject,
  grant: Grant,
  operation: 'create' | 'update',
  field: Field,
): boolean {
  if (field === object.tenant || field.readOnly || field.stamp) return false
  if (operation === 'update' && object.key.includes(field)) return false
  const movesScope = (field === object.owner || field === object.team) && grant.read?.kind !== 'all'
  return !(movesScope && grant[operation] === true) && lists(grant, operation, field)
}

/** The grants that allow an operation from `tool`, which is undefined outside any call. */
export function writersOf(view: View, operation: Operation, tool: string | undefined): Grant[] {
  if (view.object.readOnly) return []
  return view.grants.filter(
    (grant) => grant[operation] && (!grant.through || (tool !== undefined && grant.through.includes(tool))),
  )
}

export function isMarker({ owner, team, tenant }: DataObject, field: Field): boolean {
  return field === owner || field === team || field === tenant
}
