import * as fc from 'fast-check'
import { CHILD, FIELDS, PARENT } from './model.ts'

export const OBJECTS = Object.keys(FIELDS)
const ROLES = Array.from({ length: 24 }, (_, index) => `role${index}`)
const ROWS = 14

const oneOf = (values: readonly any[]) => fc.constantFrom(...values)
const maybe = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq })
const anId = fc.integer({ min: 1, max: ROWS + 1 })

const VALUES = {
  id: anId,
  org: oneOf(['north', 'north', 'south']),
  owner: oneOf(['ann', 'bob', 'cy']),
  team: oneOf(['red', 'blue']),
  label: oneOf(['a', 'b', 'c']),
  score: fc.integer({ min: 0, max: 5 }),
  account_id: anId,
  deal_id: anId,
}

const valueOf = (name) =>
  ['label', 'score', 'account_id', 'deal_id'].includes(name) ? fc.option(VALUES[name]) : VALUES[name]
const others = (object) => FIELDS[object].slice(1)
const valuesOf = (names) => fc.record(Object.fromEntries(names.map((name) => [name, valueOf(name)])))
const perObject = (make) => fc.record(Object.fromEntries(OBJECTS.map((object) => [object, make(object)])))

function condition(object, prefix = '') {
  return oneOf(FIELDS[object]).chain((name) =>
    fc
      .oneof(
        fc.tuple(oneOf(['eq', 'ne']), valueOf(name)),
        fc.tuple(oneOf(['gt', 'lte']), VALUES[name]),
        fc.tuple(oneOf(['in', 'nin']), fc.array(valueOf(name), { maxLength: 3 })),
      )
      .map(([operator, value]) => ({ [prefix + name]: { [operator]: value } })),
  )
}

function filter(object, depth, ...extra) {
  const [parent, child] = [PARENT[object], CHILD[object]]
  const leaves = [
    condition(object),
    ...extra,
    ...(parent ? [condition(parent.object, `${parent.field}.`)] : []),
  ]
  if (depth === 0) return fc.oneof(...leaves)
  const inner = filter(object, depth - 1, ...extra)
  return fc.oneof(
    ...leaves,
    fc.tuple(oneOf(['$and', '$or']), inner, inner).map(([word, ...parts]) => ({ [word]: parts })),
    inner.map((part) => ({ $not: part })),
    ...(child
      ? [
          fc
            .tuple(oneOf(['some', 'none']), filter(child, 0))
            .map(([word, part]) => ({ [child]: { [word]: part } })),
        ]
      : []),
  )
}

function grant(object) {
  const names = fc.subarray(others(object), { minLength: 1 })
  const write = maybe(fc.oneof(fc.constant(true), names), 3)
  const byAttribute = fc.constant({ label: { eq: { $subject: 'attributes.label' } } })
  const scopes = [
    fc.constant('all'),
    filter(object, 1, byAttribute).map((where) => ({ where })),
    ...(FIELDS[object].includes('owner') ? [fc.constant('own')] : []),
    ...(FIELDS[object].includes('team') ? [fc.constant('team')] : []),
    ...(PARENT[object] ? [fc.constant({ via: PARENT[object].field })] : []),
  ]
  return fc.record({
    read: fc.oneof(...scopes),
    fields: maybe(fc.oneof(fc.record({ include: names }), fc.record({ exclude: names })), 3),
    create: write,
    update: write,
    delete: fc.boolean(),
    through: oneOf([undefined, undefined, undefined, undefined, ['other_tool']]),
  })
}

export const world = fc.record({
  permissions: perObject((object) =>
    fc.record(Object.fromEntries(ROLES.map((role) => [role, fc.array(grant(object), { maxLength: 2 })]))),
  ),
  tables: perObject((object) =>
    fc
      .array(valuesOf(others(object)), { minLength: ROWS, maxLength: ROWS })
      .map((rows) => rows.map((row, index) => ({ id: index + 1, ...row }))),
  ),
})

export const subject = fc.record({
  id: VALUES.owner,
  roles: fc.subarray(ROLES, { minLength: 1, maxLength: 3 }),
  tenantId: maybe(VALUES.org, 10),
  teamId: maybe(VALUES.team, 4),
  attributes: maybe(fc.record({ label: VALUES.label }), 3),
})

export const action = oneOf(OBJECTS).chain((object) => {
  const field = oneOf(FIELDS[object])
  const values = fc.subarray(others(object), { minLength: 1, maxLength: 2 }).chain(valuesOf)
  const of = (kind, rest) => fc.record({ kind: fc.constant(kind), object: fc.constant(object), ...rest })
  return fc.oneof(
    of('search', {
      filter: maybe(filter(object, 2), 5),
      sortBy: field,
      limit: fc.integer({ min: 2, max: 9 }),
    }),
    of('get', { id: anId, include: oneOf([undefined, PARENT[object]?.object, CHILD[object]]) }),
    of('aggregate', {
      filter: maybe(filter(object, 1)),
      groupBy: field,
      ofParent: oneOf([false, Boolean(PARENT[object])]),
    }),
    of('update', { id: anId, changes: values }),
    of('create', { data: values }),
    of('delete', { id: anId }),
  )
})
