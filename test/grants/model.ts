// The rules of docs/objects.md over plain arrays. It shares no code with the engine.

export const FIELDS = {
  account: ['id', 'org', 'owner', 'team', 'label', 'score'],
  deal: ['id', 'org', 'owner', 'account_id', 'label', 'score'],
  note: ['id', 'deal_id', 'label', 'score'],
}
export const PARENT = {
  deal: { field: 'account_id', object: 'account' },
  note: { field: 'deal_id', object: 'deal' },
}
export const CHILD = { account: 'deal', deal: 'note' }
const MARKERS = { org: 'tenantId', owner: 'id', team: 'teamId' }

const COMPARE = {
  eq: (value, given) => value === given,
  ne: (value, given) => value !== given,
  gt: (value, given) => value !== null && value > given,
  lte: (value, given) => value !== null && value <= given,
  in: (value, given) => given.includes(value),
  nin: (value, given) => !given.includes(value),
}

export const parentOf = (tables, object, row) =>
  tables[PARENT[object].object].find(({ id }) => id === row[PARENT[object].field])

export const childrenOf = (tables, object, row) =>
  tables[CHILD[object]].filter((child) => child[PARENT[CHILD[object]].field] === row.id)

/** A field that a row lacks, because it is hidden, meets no condition. */
export function matches(tables, object, row, filter, subject?) {
  return Object.entries<any>(filter).every(([key, given]) => {
    const inner = (part) => matches(tables, object, row, part, subject)
    if (key === '$and') return given.every(inner)
    if (key === '$or') return given.some(inner)
    if (key === '$not') return !inner(given)
    if (key === CHILD[object]) {
      const found = childrenOf(tables, object, row).some((child) =>
        matches(tables, key, child, given.some ?? given.none, subject),
      )
      return given.some ? found : !found
    }
    if (key.includes('.')) {
      const parent = parentOf(tables, object, row)
      return (
        Boolean(parent) &&
        matches(tables, PARENT[object].object, parent, { [key.split('.')[1]]: given }, subject)
      )
    }
    const [[operator, operand]] = Object.entries<any>(given)
    return key in row && COMPARE[operator](row[key], operand?.$subject ? subject.attributes.label : operand)
  })
}

const shows = ({ fields }, name) =>
  name === 'id' || (fields?.include ? fields.include.includes(name) : !fields?.exclude?.includes(name))

export function createModel(permissions, tables, subject) {
  function grantsOn(object) {
    if (FIELDS[object].includes('org') && !subject.tenantId) return []
    const lacksFact = ({ read }) =>
      (read === 'team' && !subject.teamId) ||
      (JSON.stringify(read).includes('$subject') && !subject.attributes)
    return subject.roles
      .flatMap((role) => permissions[object][role] ?? [])
      .filter((grant) => !lacksFact(grant))
  }

  function inScope(object, { read }, row) {
    if ('org' in row && row.org !== subject.tenantId) return false
    if (read === 'own') return row.owner === subject.id
    if (read === 'team') return row.team === subject.teamId
    if (read.where) return matches(tables, object, row, read.where, subject)
    return read === 'all' || Boolean(shown(PARENT[object].object, parentOf(tables, object, row)))
  }

  /** The row as the subject may see it, or undefined. */
  function shown(object, row) {
    const grants = row ? grantsOn(object).filter((grant) => inScope(object, grant, row)) : []
    if (grants.length === 0) return undefined
    return Object.fromEntries(
      Object.entries(row).filter(([name]) => grants.some((grant) => shows(grant, name))),
    )
  }

  function covers(grant, operation, name) {
    if (name === 'org' || !grant[operation]) return false
    if (grant[operation] !== true) return grant[operation].includes(name)
    return shows(grant, name) && (grant.read === 'all' || !(name in MARKERS))
  }

  function mayWrite(operation, object, row, names, values) {
    const link = PARENT[object]?.field
    const pointsAtHidden =
      values[link] != null && !shown(PARENT[object].object, parentOf(tables, object, values))
    const allows = (grant) =>
      grant[operation] &&
      !grant.through &&
      inScope(object, grant, row) &&
      names.every((name) => covers(grant, operation, name))
    return !pointsAtHidden && grantsOn(object).some(allows)
  }

  return {
    shown,
    knows: (object, name) => grantsOn(object).some((grant) => shows(grant, name)),
    /** Every table with all that is hidden taken out. No answer may depend on anything else. */
    visible: () =>
      Object.fromEntries(
        Object.keys(FIELDS).map((object) => [
          object,
          tables[object].flatMap((row) => shown(object, row) ?? []),
        ]),
      ),
    mayUpdate: (object, row, changes) =>
      Boolean(row) && mayWrite('update', object, row, Object.keys(changes), changes),
    mayDelete: (object, row) => Boolean(row) && mayWrite('delete', object, row, [], {}),
    /** The row that a create stores, or undefined if it is refused. */
    created(object, id, data) {
      const stamped = FIELDS[object].map((name) => [name, subject[MARKERS[name]] ?? null])
      const row = { ...Object.fromEntries(stamped), id, ...data }
      const mentions = (grant, name) =>
        shows(grant, name) || [grant.create, grant.update].flat().includes(name)
      // A marker may be given as it would be stamped, by a subject who knows of the field.
      const isOwnMarker = (name) =>
        name in MARKERS &&
        data[name] === subject[MARKERS[name]] &&
        grantsOn(object).some((grant) => mentions(grant, name))
      const chosen = Object.keys(data).filter((name) => !isOwnMarker(name))
      return mayWrite('create', object, row, chosen, data) ? row : undefined
    },
  }
}
