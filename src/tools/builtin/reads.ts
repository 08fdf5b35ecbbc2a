import type { View } from '../../grants/view.ts'
import type { Aggregation, GroupTerm, Query } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { aggregate } from '../../data/read/aggregate.ts'
import { findJson } from '../../data/read/find.ts'
import { findOne } from '../../data/read/find-one.ts'
import { readableView } from '../../data/read/reader.ts'
import { notFound } from '../../data/record-id.ts'
import { defineBuiltin, ID, OBJECT } from './builtin.ts'

const FILTER = {
  type: 'object',
  description:
    '{field: value} or {field: {op: value}}, with op eq, ne, gt, gte, lt, lte, in, nin, like (case-blind substring), startsWith or contains. null tests for null. $and, $or and $not nest. "customer_id.country" follows a relation; {relation: {some|none: filter}} tests related rows.',
}
const SORT = {
  type: 'array',
  items: {
    type: 'object',
    properties: { field: { type: 'string' }, dir: { type: 'string', enum: ['asc', 'desc'] } },
    required: ['field'],
  },
}
const FIELDS = { type: 'array', items: { type: 'string' }, description: 'Only these fields.' }
const INCLUDE = {
  description: 'Relations to embed: ["a", "a.b"], or {a: {fields, filter, sort, limit, include}}.',
  anyOf: [{ type: 'array', items: { type: 'string' } }, { type: 'object' }],
}
const LIMIT = { type: 'integer', minimum: 1 }

const readsAny = (views: readonly View[]) => views.some(({ grants }) => grants.some(({ read }) => read))

export const searchRecords = defineBuiltin<Query & { object: string }>({
  name: 'search_records',
  description: 'Find records, a page at a time. To continue, repeat the call with nextCursor as cursor.',
  properties: {
    object: OBJECT,
    filter: FILTER,
    sort: SORT,
    fields: FIELDS,
    include: INCLUDE,
    limit: LIMIT,
    offset: { type: 'integer', minimum: 0 },
    cursor: { type: 'string' },
    total: { type: 'boolean', description: 'Also count all matching records.' },
  },
  required: ['object'],
  scope: 'records:read',
  listed: readsAny,
  run({ object, ...query }, { access, call, tx }) {
    const { limits } = tx.runtime.settings
    const { limit = limits.defaultPageRows } = query
    if (limit > limits.maxPageRows) {
      throw new EngineError('limit.exceeded', {
        message: `A page holds at most ${limits.maxPageRows} rows (limits.maxPageRows).`,
        hint: 'Ask for less, and follow nextCursor for the rest.',
      })
    }
    const forModel = call.request.transport === 'mcp' || call.request.transport === 'agent'
    return findJson(
      access.reader(),
      object,
      { ...query, limit },
      forModel ? limits.mcpPageBytes : Number.POSITIVE_INFINITY,
    )
  },
})

export const getRecord = defineBuiltin<Pick<Query, 'fields' | 'include'> & { object: string; id: unknown }>({
  name: 'get_record',
  description: 'Get one record by its id.',
  properties: { object: OBJECT, id: ID, fields: FIELDS, include: INCLUDE },
  required: ['object', 'id'],
  scope: 'records:read',
  listed: readsAny,
  singleRow: (args) => (args.include === undefined ? args : undefined),
  async run({ object, id, ...options }, { access, tx }) {
    const row = await findOne(access.reader(), object, id, options)
    if (!row) throw notFound(readableView(tx.viewer, object).object)
    return row
  },
})

export const aggregateRecords = defineBuiltin<Aggregation & { object: string; group_by?: GroupTerm[] }>({
  name: 'aggregate_records',
  description: 'Count, sum or average records, optionally in groups. Sort by the keys of the result.',
  properties: {
    object: OBJECT,
    filter: FILTER,
    group_by: {
      type: 'array',
      description: 'Fields, paths such as "customer_id.country", or {field, part} for dates (in UTC).',
      items: {
        anyOf: [
          { type: 'string' },
          {
            type: 'object',
            properties: {
              field: { type: 'string' },
              part: { type: 'string', enum: ['year', 'quarter', 'month', 'week', 'day', 'hour'] },
              as: { type: 'string' },
            },
            required: ['field'],
          },
        ],
      },
    },
    measures: {
      type: 'array',
      description: 'Each is named count, or op_field, unless it has "as".',
      items: {
        type: 'object',
        properties: {
          op: { type: 'string', enum: ['count', 'count_distinct', 'sum', 'avg', 'min', 'max'] },
          field: { type: 'string' },
          as: { type: 'string' },
        },
        required: ['op'],
      },
    },
    sort: SORT,
    limit: LIMIT,
  },
  required: ['object', 'measures'],
  scope: 'records:read',
  listed: readsAny,
  run: ({ object, group_by: groupBy, ...query }, { access, tx }) =>
    aggregate(access.reader(), object, { ...query, groupBy }, tx.runtime.settings.limits.maxPageRows),
})
