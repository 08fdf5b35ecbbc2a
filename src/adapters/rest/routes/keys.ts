import { flag, PAGING, readBody } from '../parameters.ts'
import { type Route, route } from '../route.ts'

/** The admin-mode key tools, so each needs the `X-Admin-Token` header. */
export function keyRoutes(): Route[] {
  return [
    route({
      id: 'listKeys',
      method: 'GET',
      path: '/keys',
      summary: 'List API keys, newest first',
      tool: 'list_api_keys',
      query: { all: flag('Include expired and revoked keys.'), ...PAGING },
      handle: ({ call, query }) => call('list_api_keys', query),
    }),
    route({
      id: 'issueKey',
      method: 'POST',
      path: '/keys',
      summary: 'Issue an API key',
      tool: 'issue_api_key',
      body: 'arguments',
      status: 201,
      handle: ({ call, body }) => call('issue_api_key', readBody(body)),
    }),
    route({
      id: 'revokeKey',
      method: 'DELETE',
      path: '/keys/:id',
      summary: 'Revoke an API key',
      tool: 'revoke_api_key',
      handle: ({ call, params }) => call('revoke_api_key', { id: params.id }),
    }),
  ]
}
