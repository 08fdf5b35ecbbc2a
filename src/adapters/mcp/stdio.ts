import { once } from 'node:events'
import { PassThrough, type Readable, type Writable } from 'node:stream'
import { finished } from 'node:stream/promises'
import { ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server'
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio'
import type { Settings } from '../../contract/config.ts'
import { isEngineError } from '../../contract/errors.ts'
import { isDeeperThan } from '../../tools/definition/exact-conversion.ts'
import type { Executor } from '../../contract/executor.ts'
import type { Caller } from '../../contract/identity.ts'
import type { MaybePromise } from '../../contract/json.ts'
import { instructionsFor } from './instructions.ts'
import { createSdkServer, type ToolProvider } from './sdk-server.ts'
import { whenIdle } from './when-idle.ts'

/** How long calls may go on after the server was told to stop. */
const GRACE_MS = 2_000

interface StdioOptions {
  readonly executor: Executor
  readonly settings: Pick<Settings, 'mcp' | 'limits'>
  /** Called for every request, so that a revoked key stops working in an open session. */
  readonly identify: () => MaybePromise<Caller>
  readonly runId: string | undefined
  readonly stdin: Readable
  readonly stdout: Writable
  readonly signal: AbortSignal
  readonly onError: (error: Error) => void
}

/** Serves MCP on a pair of streams until the input ends or `signal` aborts. */
export async function serveMcpStdio(options: StdioOptions): Promise<void> {
  const { executor, settings, identify, runId, stdin, stdout, signal, onError } = options
  const { bodyBytes, jsonDepth } = settings.limits
  let running = 0

  async function currentCaller(): Promise<Caller> {
    try {
      return await identify()
    } catch (error) {
      const body = isEngineError(error) ? error.toBody() : undefined
      throw new ProtocolError(
        ProtocolErrorCode.InvalidRequest,
        body?.message ?? 'The credential could not be checked.',
        body,
      )
    }
  }

  const source: ToolProvider = {
    instructions: instructionsFor(await identify(), settings),
    list: async () => executor.surface(await currentCaller()),
    async call(name, args, call) {
      if (isDeeperThan(args, jsonDepth)) {
        const message = `The arguments nest too deeply; the JSON depth limit is ${jsonDepth} (limits.jsonDepth).`
        throw new ProtocolError(ProtocolErrorCode.InvalidParams, message)
      }
      running++
      try {
        return await executor.call(name, args, {
          ...call,
          caller: await currentCaller(),
          transport: 'mcp',
          runId,
        })
      } finally {
        running--
      }
    },
  }

  // The SDK aborts running calls as soon as its input ends, so the end of stdin is not passed on.
  const input = stdin.pipe(new PassThrough(), { end: false })
  const transport = new StdioServerTransport(input, stdout, { maxBufferSize: bodyBytes })
  const server = serveStdio(() => createSdkServer(source), { transport, onerror: onError })
  const transportClosed = new Promise<void>((resolve) => {
    const { onclose } = transport
    transport.onclose = () => resolve(onclose?.())
  })
  const stopped = Promise.race([transportClosed, signal.aborted || once(signal, 'abort')])
  let deadline = Number.POSITIVE_INFINITY
  void stopped.then(() => (deadline = Date.now() + GRACE_MS))

  // When stdin ends, wait for every request already received. Each is bounded by the call's time limit.
  await Promise.race([stopped, finished(stdin, { writable: false }).catch(() => {})])
  await whenIdle(() => running > 0 && Date.now() < deadline)
  stdin.unpipe(input)
  await server.close()
}
