import type { Executor } from '../../../contract/executor.ts'
import type { Tool } from '../../../contract/tool.ts'
import { DRY_RUN } from './objects.ts'
import { readBody } from '../parameters.ts'
import { answer, type Route, route } from '../route.ts'

export function describeTool({
  name,
  description,
  inputSchema,
  outputSchema,
  annotations,
  auth,
  pure,
}: Tool) {
  return { name, description, inputSchema, outputSchema, annotations, auth, pure }
}

export function callToolRoute(): Route {
  return route({
    id: 'call',
    method: 'POST',
    path: '/tools/:name',
    summary: 'Call a tool',
    anonymous: true,
    query: DRY_RUN,
    body: 'arguments',
    // A custom tool may answer with plain text, an image or several blocks, so the whole result is sent.
    handle: ({ call, params, query, body }) =>
      call(params.name, readBody(body), {
        dryRun: query.dry_run,
        render: (result) => JSON.stringify(result),
      }),
  })
}

export function surfaceRoutes(executor: Executor): Route[] {
  return [
    route({
      id: 'listTools',
      method: 'GET',
      path: '/tools',
      summary: 'List the tools that you may call',
      anonymous: true,
      handle: ({ caller }) => answer({ tools: executor.surface(caller).map(describeTool) }),
    }),
    route({
      id: 'listObjects',
      method: 'GET',
      path: '/objects',
      summary: 'List the objects that you may use',
      tool: 'list_objects',
      handle: ({ call }) => call('list_objects', {}),
    }),
    route({
      id: 'batch',
      method: 'POST',
      path: '/batch',
      summary: 'Create, update and delete records, all or none',
      tool: 'batch_records',
      query: DRY_RUN,
      body: 'arguments',
      handle: ({ call, query, body }) => call('batch_records', readBody(body), { dryRun: query.dry_run }),
    }),
  ]
}
