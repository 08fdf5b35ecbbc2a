import { bodyOf } from './engine.ts'
import { connectMcp } from './mcp.ts'

const encode = (text) => Buffer.from(text).toString('base64url')

/** The credential is the subject itself, so that any random one can call. */
export const auth = {
  source: (header) => JSON.parse(Buffer.from(header.split(' ').at(-1), 'base64url').toString()),
}

function restRequest(tool, { object, id, data, changes, ...options }) {
  const path = `/api/objects/${object}${id === undefined ? '' : `/${id}`}`
  if (tool === 'create_record') return { method: 'POST', path, body: data }
  if (tool === 'update_record') return { method: 'PATCH', path, body: changes }
  if (tool === 'delete_record') return { method: 'DELETE', path }
  if (tool === 'aggregate_records') return { method: 'POST', path: `${path}/aggregate`, body: options }
  const given = Object.entries(options).filter(([, value]) => value !== undefined)
  const query = given.map(([name, value]) => [
    name,
    typeof value === 'string' ? value : JSON.stringify(value),
  ])
  return { method: 'GET', path: `${path}?${new URLSearchParams(query)}` }
}

const IN_CODE = {
  search_records: (data, { object, ...query }, options) => data.find(object, query, options),
  get_record: async (data, { object, id, include }, options) =>
    (await data.findOne(object, id, { include, ...options })) ?? { error: { code: 'data.notFound' } },
  aggregate_records: (data, { object, group_by, ...rest }, options) =>
    data.aggregate(object, { groupBy: group_by, ...rest }, options),
  create_record: (data, args, options) => data.create(args.object, args.data, options),
  update_record: (data, { object, id, changes }, options) => data.update(object, id, changes, options),
  delete_record: (data, { object, id }, options) => data.delete(object, id, options),
}

/** Four ways to make the same call, each giving its JSON or `{ error }`. The engine needs `auth` from above. */
export async function openTransports(app, subject) {
  const address = await app.listen()
  const authorization = `Bearer ${encode(JSON.stringify(subject))}`
  const client = await connectMcp(`${address}/mcp`, { authorization })
  return {
    close: () => client.close(),
    mcp: async (name, args) => bodyOf(await client.callTool({ name, arguments: args })),
    host: (tool, args) => app.call(subject, tool, JSON.parse(JSON.stringify(args))),
    dataAccess: (tool, args) =>
      IN_CODE[tool](app.engine.dataAccess, args, { subject }).catch((error) => ({ error: error.toBody() })),
    async rest(tool, args) {
      const { method, path, body } = restRequest(tool, args)
      const headers = { authorization, ...(body && { 'content-type': 'application/json' }) }
      return (await fetch(address + path, { method, headers, body: body && JSON.stringify(body) })).json()
    },
  }
}

export const TRANSPORTS = ['mcp', 'rest', 'host', 'dataAccess']
