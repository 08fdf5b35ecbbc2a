import type { FastifyInstance } from 'fastify'
import type { Executor } from '../../contract/executor.ts'
import { HttpCallRequest } from '../http/call-request.ts'
import { JSON_TYPE } from '../http/errors.ts'
import type { RestAuth } from './credentials.ts'
import { readBody, readQuery } from './parameters.ts'
import { type RouteReply, type Route, textOf } from './route.ts'

interface ServeRouteOptions {
  readonly executor: Executor
  readonly credentials: RestAuth
  readonly prefix: string
  readonly maxDepth: number
}

/** Registers a route. Each request is authenticated, validated, and then passed to the route's handler. */
export function serveRoute(
  app: FastifyInstance,
  route: Route,
  { executor, credentials, prefix, maxDepth }: ServeRouteOptions,
): void {
  const members = typeof route.body === 'object' && Object.keys(route.body)
  const callsTool = route.tool !== undefined || route.body === 'arguments'
  const handler = credentials.guard(async (request, reply) => {
    const caller = await credentials.identify({
      authorization: await credentials.authorizationOf(request),
      onBehalfOf: request.headers['x-weavekit-on-behalf-of']?.toString(),
      anonymous: route.anonymous,
      callsTool,
    })
    const answer = await route.handle({
      caller,
      params: request.params as Record<string, string>,
      query: readQuery(request.query, route, maxDepth),
      body: members ? readBody(request.body, members) : request.body,
      async call(tool, args, { dryRun, render = textOf } = {}): Promise<RouteReply> {
        const call = new HttpCallRequest('rest', caller, reply.raw)
        call.dryRun = dryRun
        const { callId, result, error } = await executor.call(tool, args, call)
        reply.header('x-call-id', callId)
        return error ? { error } : { json: render(result, callId), status: dryRun ? 200 : route.status }
      },
    })
    if ('error' in answer) return credentials.refuse(reply, answer.error, caller.scopes)
    return reply
      .code(answer.status ?? 200)
      .type(JSON_TYPE)
      .header('x-content-type-options', 'nosniff')
      .send(answer.json)
  })
  app.route({ method: route.method, url: prefix + route.path, handler })
}
