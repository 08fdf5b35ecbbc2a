import type { RunStore } from '../../contract/agent-run.ts'
import type { FastifyInstance } from 'fastify'
import type { Authenticator } from '../../auth/authenticator.ts'
import type { Settings } from '../../contract/config.ts'
import type { AuditApi } from '../../contract/audit-api.ts'
import type { Executor } from '../../contract/executor.ts'
import type { Caller, Principal } from '../../contract/identity.ts'
import type { ObjectSurface } from '../../contract/object-description.ts'
import type { Database } from '../../db/database.ts'
import { createRequestLimiter } from './request-limiter.ts'
import { approvalRoutes } from './routes/approvals.ts'
import { auditRoutes } from './routes/audit.ts'
import { registerConsoleFiles } from './console-files.ts'
import { createRestAuth } from './credentials.ts'
import { identityRoutes } from './routes/identities.ts'
import { keyRoutes } from './routes/keys.ts'
import { objectRoutes } from './routes/objects.ts'
import { describeApi } from './openapi.ts'
import { answer, type Route, route } from './route.ts'
import { runRoutes } from './routes/runs.ts'
import { serveRoute } from './serve-route.ts'
import { registerSessionRoutes } from './routes/sessions.ts'
import { createSessions } from './sessions.ts'
import { callToolRoute, surfaceRoutes } from './routes/tools.ts'

export interface RestOptions {
  readonly executor: Executor
  readonly auth: Authenticator
  readonly audit: Pick<AuditApi, 'as'>
  readonly runs: Pick<RunStore, 'list' | 'get'>
  readonly db: Database
  readonly settings: Settings
  readonly describeSurface: (subject: Principal) => readonly ObjectSurface[]
  readonly metrics: () => Promise<{ readonly contentType: string; readonly body: string }>
  readonly refused: (code: string) => void
}

/** Serves `/metrics`, and the REST API and the console where they are on. */
export function registerRest(app: FastifyInstance, options: RestOptions): void {
  const { executor, auth, db, settings, metrics, refused } = options
  const sessions = settings.rest && settings.console ? createSessions(db) : undefined
  const limitRequests = createRequestLimiter(settings.rateLimit, db, app.log)
  const credentials = createRestAuth({ auth, sessions, limitRequests, refused })

  app.get(
    '/metrics',
    credentials.guard(async (request, reply) => {
      await credentials.identify({ authorization: request.headers.authorization })
      const { contentType, body } = await metrics()
      return reply.type(contentType).send(body)
    }),
  )
  if (!settings.rest) return

  const { prefix } = settings.rest
  const serving = { executor, credentials, prefix, maxDepth: settings.limits.jsonDepth }
  for (const each of apiRoutes(prefix, options)) serveRoute(app, each, serving)
  if (!sessions) return

  registerSessionRoutes(app, {
    sessions,
    credentials,
    apiPrefix: prefix,
    publicUrl: settings.server.publicUrl,
  })
  registerConsoleFiles(app)
}

function apiRoutes(prefix: string, options: RestOptions): Route[] {
  const { executor, audit, runs, settings, describeSurface } = options
  // These descriptions reveal as much as `describe_object`, so only callers who have that tool get them.
  const objectsOf = (caller: Caller) =>
    executor.surface(caller).some(({ name }) => name === 'describe_object')
      ? describeSurface(caller.subject)
      : []
  const routes = {
    perObject: objectRoutes(describeSurface, settings.limits.jsonDepth),
    perTool: callToolRoute(),
    fixed: [
      ...surfaceRoutes(executor),
      ...approvalRoutes(executor.approvals),
      ...auditRoutes(audit),
      ...runRoutes(runs),
      ...keyRoutes(),
      ...identityRoutes({ ...options, objectsOf }),
    ],
  }
  const openApi = route({
    id: 'openApi',
    method: 'GET',
    path: '/openapi.json',
    summary: 'Describe the API',
    handle: ({ caller }) =>
      answer(describeApi({ prefix, routes, tools: executor.surface(caller), objects: objectsOf(caller) })),
  })
  return [...routes.perObject, routes.perTool, ...routes.fixed, openApi]
}
