import { toNodeHandler } from '@modelcontextprotocol/node'
import { type AuthInfo, createMcpHandler } from '@modelcontextprotocol/server'
import type { FastifyReply } from 'fastify'
import type { Settings } from '../../contract/config.ts'
import type { Log } from '../../contract/log.ts'
import { createSdkServer, type ToolProvider } from './sdk-server.ts'

interface SdkExchange extends ToolProvider {
  /** Called after the SDK's first message, before any header is sent. May return a response to send instead. */
  readonly replaceResponse?: (() => Response | undefined) | undefined
}

export interface SdkHttp {
  serve(reply: FastifyReply, exchange: SdkExchange): Promise<void>
  /** Ends open streams, and any call that the SDK is still serving. */
  close(): Promise<void>
}

export function createSdkHttp({ limits }: Pick<Settings, 'limits'>, log: Log): SdkHttp {
  // The SDK passes `authInfo` to the factory unchanged, so it serves as the key to each request's context.
  const exchanges = new WeakMap<AuthInfo, SdkExchange>()
  const handler = createMcpHandler(
    ({ authInfo }) => {
      const exchange = authInfo && exchanges.get(authInfo)
      if (!exchange) throw new Error('An MCP request reached the SDK with no caller.')
      return createSdkServer(exchange)
    },
    {
      maxRequestBodySize: limits.bodyBytes,
      onerror: (error) => log.debug({ reason: error.message }, 'An MCP request was refused'),
    },
  )

  return {
    serve(reply, exchange) {
      const authInfo = { token: '', clientId: '', scopes: [] }
      exchanges.set(authInfo, exchange)
      const { raw, body } = reply.request
      const serve = toNodeHandler({
        async fetch(request) {
          const response = await handler.fetch(request, { authInfo, parsedBody: body })
          if (!exchange.replaceResponse) return response
          const first = response.clone().body?.getReader()
          await first?.read()
          first?.cancel().catch(() => {})
          return exchange.replaceResponse() ?? response
        },
      })
      reply.hijack()
      return serve(raw, reply.raw, body)
    },
    close: () => handler.close(),
  }
}
