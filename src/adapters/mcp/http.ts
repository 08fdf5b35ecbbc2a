import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { type Authenticator, unauthorized } from '../../auth/authenticator.ts'
import { METADATA_PATH, resourceMetadata } from '../../auth/oauth-resource.ts'
import type { Settings } from '../../contract/config.ts'
import { type ErrorBody, isEngineError } from '../../contract/errors.ts'
import type { CallOutcome, Executor } from '../../contract/executor.ts'
import type { Caller } from '../../contract/identity.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { Log } from '../../contract/log.ts'
import { isObject } from '../../util/json.ts'
import { httpStatusOf } from '../http/errors.ts'
import { createRunningCalls, HttpCall } from './http-call.ts'
import { instructionsFor } from './instructions.ts'
import { callReply, initializeReply, listReply, readFastRequest } from './fast-path.ts'
import type { SdkHttp } from './sdk-http.ts'
import { refusalReply } from './wire.ts'

interface McpOptions {
  readonly executor: Executor
  readonly auth: Authenticator
  readonly settings: Settings
  readonly log: Log
  readonly refused: (code: string, caller?: Caller) => void
}

/** Serves MCP at `/mcp`, with no sessions, and the metadata that OAuth clients look for. */
export function registerMcp(
  app: FastifyInstance,
  { executor, auth, settings, log, refused }: McpOptions,
): void {
  const calls = createRunningCalls(executor)
  let sdk: Promise<SdkHttp> | undefined

  async function serve(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const { headers, body } = request
    const found = auth.authenticate({
      authorization: headers.authorization,
      onBehalfOf: headers['x-weavekit-on-behalf-of']?.toString(),
    })
    const caller = found instanceof Promise ? await found : found
    if (caller.actor.type === 'anonymous' && needsCredential(request, caller)) throw unauthorized()

    const fast = request.method === 'POST' ? readFastRequest(body, headers) : undefined
    if (!fast) return serveOther(reply, caller)
    if (fast.name === undefined) return sendJson(reply, listReply(fast, executor.surface(caller)))
    const call = new HttpCall(caller, fast.id, reply.raw)
    const outcome = await calls.run(fast.name, fast.args, call)
    const error = missingScope(caller, outcome)
    if (!error) return sendJson(reply, callReply(fast, outcome))
    await reply
      .code(403)
      .headers(stepUp(reply, caller, error))
      .send(refusalReply(body, error))
  }

  function stepUp({ request }: FastifyReply, caller: Caller, error: ErrorBody) {
    return { 'www-authenticate': auth.challenge(request, error, caller.scopes) }
  }

  /** An MCP host starts OAuth sign-in at its first 401. With `?auth=required`, its very first request gets that 401. */
  function needsCredential({ query, body }: FastifyRequest, caller: Caller): boolean {
    if (isObject(query) && query.auth === 'required') return true
    const isPublic = (name: unknown) => executor.surface(caller).some((tool) => tool.name === name)
    return paramsOf(body, 'tools/call').some(({ name }) => typeof name === 'string' && !isPublic(name))
  }

  async function serveOther(reply: FastifyReply, caller: Caller): Promise<void> {
    const { body, headers, method, socket } = reply.request
    const instructions = instructionsFor(caller, settings)
    const greeting = method === 'POST' && initializeReply(body, headers, instructions)
    if (greeting) return sendJson(reply, greeting)
    for (const { requestId } of paramsOf(body, 'notifications/cancelled')) {
      calls.cancel(caller, requestId, socket.remoteAddress)
    }
    let error: ErrorBody | undefined
    const replaceResponse = () =>
      error &&
      Response.json(refusalReply(body, error), { status: 403, headers: stepUp(reply, caller, error) })
    const mayLackScope = caller.actor.type === 'oauth' && isObject(body) && body.method === 'tools/call'

    sdk ??= import('./sdk-http.ts').then(({ createSdkHttp }) => createSdkHttp(settings, log))
    return (await sdk).serve(reply, {
      instructions,
      replaceResponse: mayLackScope ? replaceResponse : undefined,
      list: () => executor.surface(caller),
      async call(name, args, { requestId, dryRun, onProgress }) {
        const call = Object.assign(new HttpCall(caller, requestId, reply.raw), { dryRun, onProgress })
        const outcome = await calls.run(name, args, call)
        error = missingScope(caller, outcome)
        return outcome
      },
    })
  }

  function errorHandler(thrown: unknown, request: FastifyRequest, reply: FastifyReply): void {
    if (!isEngineError(thrown)) throw thrown
    const error = thrown.toBody()
    if (thrown.cause) log.warn({ err: thrown.cause, code: error.code }, 'An MCP request failed')
    if (error.code.startsWith('auth.')) refused(error.code)
    if (error.code === 'auth.unauthorized') {
      reply.header(
        'www-authenticate',
        auth.challenge(request, request.headers.authorization ? error : undefined),
      )
    }
    reply.code(httpStatusOf(error.code)).send(refusalReply(request.body, error))
  }

  app.route({ method: ['POST', 'GET', 'DELETE'], url: '/mcp', handler: serve, errorHandler })

  const { jwt } = settings.auth
  if (jwt) {
    for (const url of [METADATA_PATH, `${METADATA_PATH}/mcp`]) {
      app.get(url, async (request) => resourceMetadata(jwt, settings, request))
    }
  }

  app.addHook('preClose', (done) => {
    // Closing the SDK aborts its running calls, so wait for them to finish first.
    sdk
      ?.then((it) => calls.finished().then(() => it.close()))
      .catch((err: unknown) => log.warn({ err }, 'MCP did not close'))
    done()
  })
}

/** An OAuth client gets a 403 for a missing scope, so that it can request it. Other callers get a tool error. */
function missingScope(caller: Caller, { error }: CallOutcome): ErrorBody | undefined {
  return caller.actor.type === 'oauth' && error?.code === 'auth.insufficientScope' ? error : undefined
}

/** The parameters of each message for `method`, in a body that is one message or a batch. */
function paramsOf(body: unknown, method: string): JsonObject[] {
  return [body]
    .flat()
    .flatMap((it) => (isObject(it) && it.method === method && isObject(it.params) ? [it.params] : []))
}

function sendJson(reply: FastifyReply, text: string): void {
  reply.hijack()
  reply.raw
    .writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) })
    .end(text)
}
