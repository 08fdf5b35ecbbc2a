import type { Principal } from '../../../contract/identity.ts'
import type { JsonObject } from '../../../contract/json.ts'
import type { ObjectSurface } from '../../../contract/object-description.ts'
import { count, flag, json, list, PAGING, readBody } from '../parameters.ts'
import { readRecordId } from '../record-id.ts'
import { type Route, type RouteInput, route } from '../route.ts'

export const DRY_RUN = { dry_run: flag('Answer with the changes and the verdict, and commit nothing.') }

const SHAPE = {
  fields: list('The fields to give: `id,status`.'),
  include: list('Relations to add: `customer,lines`, or JSON with options for each.'),
}

const SEARCH = {
  filter: json('A filter, as JSON: `{"status":"open"}`.'),
  sort: list('Fields to sort by, with `-` for descending: `-created_at,id`.', (item) =>
    item.startsWith('-') ? { field: item.slice(1), dir: 'desc' } : { field: item, dir: 'asc' },
  ),
  ...SHAPE,
  ...PAGING,
  offset: count('Rows to skip. A cursor is faster.'),
  total: flag('Also count all matching rows.'),
}

const IF_MATCH = { if_match: json('Write only while these fields have these values, as JSON.') }

/** The routes under `/objects/:name`, each of which is one built-in tool. */
export function objectRoutes(
  describeSurface: (subject: Principal) => readonly ObjectSurface[],
  maxDepth: number,
): Route[] {
  function record({ caller, params }: Pick<RouteInput<':name/:id'>, 'caller' | 'params'>): JsonObject {
    const object = describeSurface(caller.subject).find(({ name }) => name === params.name)
    return { object: params.name, id: object ? readRecordId(params.id, object, maxDepth) : params.id }
  }

  return [
    route({
      id: 'search',
      method: 'GET',
      path: '/objects/:name',
      summary: 'Search records',
      tool: 'search_records',
      query: SEARCH,
      handle: ({ call, params, query }) => call('search_records', { object: params.name, ...query }),
    }),
    route({
      id: 'create',
      method: 'POST',
      path: '/objects/:name',
      summary: 'Create a record',
      tool: 'create_record',
      status: 201,
      query: DRY_RUN,
      handle: ({ call, params, query, body }) =>
        call('create_record', { object: params.name, data: readBody(body) }, { dryRun: query.dry_run }),
    }),
    route({
      id: 'aggregate',
      method: 'POST',
      path: '/objects/:name/aggregate',
      summary: 'Count, sum and group records',
      tool: 'aggregate_records',
      body: {
        filter: { type: 'object' },
        group_by: { type: 'array', items: {} },
        measures: { type: 'array', items: { type: 'object' } },
        sort: { type: 'array', items: { type: 'object' } },
        limit: { type: 'integer' },
      },
      handle: ({ call, params, body }) =>
        call('aggregate_records', { ...readBody(body), object: params.name }),
    }),
    route({
      id: 'get',
      method: 'GET',
      path: '/objects/:name/:id',
      summary: 'Get a record',
      tool: 'get_record',
      query: SHAPE,
      handle: (input) => input.call('get_record', { ...record(input), ...input.query }),
    }),
    route({
      id: 'update',
      method: 'PATCH',
      path: '/objects/:name/:id',
      summary: 'Change fields of a record',
      tool: 'update_record',
      query: { ...IF_MATCH, ...DRY_RUN },
      handle({ call, body, query: { dry_run, ...guard }, ...input }) {
        return call(
          'update_record',
          { ...record(input), changes: readBody(body), ...guard },
          { dryRun: dry_run },
        )
      },
    }),
    route({
      id: 'delete',
      method: 'DELETE',
      path: '/objects/:name/:id',
      summary: 'Delete a record',
      tool: 'delete_record',
      query: DRY_RUN,
      body: {},
      handle: (input) => input.call('delete_record', record(input), { dryRun: input.query.dry_run }),
    }),
  ]
}
