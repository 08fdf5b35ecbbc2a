import { randomUUID } from 'node:crypto'
import { type ErrorBody, isEngineError, messageOf } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import type { Progress, Tool, ToolContext, ToolResult } from '../contract/tool.ts'
import { errorResult } from '../util/tool-result.ts'
import { abortable } from './abortable.ts'

export interface LocalCall {
  readonly subject: Principal | undefined
  readonly signal: AbortSignal
  readonly onProgress: (update: Progress) => void
}

const ACTOR = { key: 'agent', id: 'agent', type: 'host' } as const

/** Runs a tool that belongs to no engine. Whatever goes wrong becomes a result for the model. */
export async function callLocally(tool: Tool, args: unknown, call: LocalCall): Promise<ToolResult> {
  if (call.signal.aborted) {
    return errorResult({ code: 'tool.cancelled', message: 'The run stopped before this call began.' })
  }
  const timeout = new AbortController()
  const timer = tool.timeoutMs === undefined ? undefined : setTimeout(() => timeout.abort(), tool.timeoutMs)
  const signal = timer ? AbortSignal.any([call.signal, timeout.signal]) : call.signal
  try {
    return await abortable(signal, async () => {
      const { input } = await tool.parse(args, { userId: call.subject?.id })
      signal.throwIfAborted()
      return tool.toResult(await tool.run(input, contextOf(tool, input, { ...call, signal })))
    })
  } catch (error) {
    if (timeout.signal.aborted) return unfinished('tool.timeout', `The tool took over ${tool.timeoutMs} ms.`)
    if (signal.aborted) return unfinished('tool.cancelled', 'The run stopped during this call.')
    return errorResult(
      isEngineError(error) ? error.toBody() : { code: 'tool.failed', message: messageOf(error) },
    )
  } finally {
    clearTimeout(timer)
  }
}

export function unfinished(code: ErrorBody['code'], message: string): ToolResult {
  return errorResult({ code, message, hint: 'It may have taken effect. Check before you repeat it.' })
}

function contextOf(
  tool: Tool,
  args: unknown,
  { subject, signal, onProgress }: LocalCall,
): ToolContext<unknown> {
  const needsEngine = (member: string): never => {
    throw new Error(
      `ctx.${member} needs an engine. Register "${tool.name}" on one, and use engine.tools.forAgent().`,
    )
  }
  const { id, scopes = [] } = subject ?? { id: ACTOR.id }
  return {
    args,
    signal,
    subject: subject ?? { id, roles: [] },
    actor: ACTOR,
    action: `agent.tool.${tool.name}`,
    tool: tool.name,
    callId: randomUUID(),
    now: new Date(),
    actorUserId: id,
    apiKeyId: undefined,
    scopes,
    delegated: false,
    newId: () => randomUUID(),
    progress: onProgress,
    guardrails: { verdicts: [] },
    approvals: { current: undefined },
    audit: { note: () => {}, query: () => needsEngine('audit.query') },
    withTx: () => needsEngine('withTx'),
    enqueue: () => needsEngine('enqueue'),
    get dataAccess() {
      return needsEngine('dataAccess')
    },
  }
}
