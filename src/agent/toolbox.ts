import type { LanguageModelV4FunctionTool } from '@ai-sdk/provider'
import { ENGINE_LINK, type EngineLink, type GovernedTool } from '../contract/agent-run.ts'
import { messageOf } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import { normalizeTool } from '../tools/definition/normalize-tool.ts'
import type { AnyToolDefinition, Tool, ToolResult } from '../contract/tool.ts'
import { hasAnyRole, hasScope } from '../util/identity.ts'
import { suggestName } from '../util/suggest-name.ts'
import { errorOf, errorResult } from '../util/tool-result.ts'
import { argumentsOf } from './content.ts'
import { AgentError } from './errors.ts'
import { callLocally, type LocalCall, unfinished } from './local-call.ts'
import type { Exchange } from './transcript.ts'

export interface CallAttempt {
  readonly result: ToolResult
  readonly callId?: string
  /** It is unknown whether the call ran, so it must be retried with the same idempotency key. */
  readonly unsettled?: boolean
}

interface AttemptOptions extends LocalCall {
  readonly runId: string
  /** The call was already open when this run began, so it may have been made before. */
  readonly resumed: boolean
}

type ToolboxEntry = Pick<Tool, 'name' | 'description' | 'inputSchema' | 'annotations'> &
  ({ readonly link: EngineLink } | { readonly local: Tool })

/** The tool names that every model provider accepts. */
const TOOL_NAME = /^[A-Za-z_][\w-]{0,63}$/

/** Refusals that come before the engine looks at the idempotency key. */
const REFUSED_BEFORE_KEY_CHECK = new Set(['engine.unavailable', 'engine.overloaded', 'mcp.rate.limited'])

/** An Agent's tools: its own, which it validates and runs, and those that it passes to an engine. */
export class Toolbox {
  readonly definitions: readonly LanguageModelV4FunctionTool[]
  readonly links: readonly EngineLink[]
  readonly #entries = new Map<string, ToolboxEntry>()

  constructor(tools: readonly AnyToolDefinition[], subject: Principal | undefined) {
    for (const entry of tools.map(toEntry)) {
      if (subject && 'local' in entry && !mayUse(subject, entry.local)) continue
      if (this.#entries.has(entry.name)) {
        throw new AgentError('agent.invalidOptions', `Two tools are named "${entry.name}".`)
      }
      this.#entries.set(entry.name, entry)
    }
    const entries = [...this.#entries.values()]
    this.links = [...new Set(entries.flatMap((entry) => ('link' in entry ? entry.link : [])))]
    this.definitions = entries.map(({ name, description, inputSchema }) => ({
      type: 'function',
      name,
      description,
      inputSchema,
    }))
  }

  async attempt({ call, hold, idempotencyKey }: Exchange, options: AttemptOptions): Promise<CallAttempt> {
    const entry = this.#entries.get(call.tool)
    if (!entry) {
      const hint = suggestName(call.tool, this.#entries.keys())
      return {
        result: errorResult({ code: 'tool.notFound', message: `There is no tool "${call.tool}".`, hint }),
      }
    }
    const args = argumentsOf(call)
    if (!args) {
      const [message, hint] = ['The arguments are not a JSON object.', 'Send the whole call again.']
      return { result: errorResult({ code: 'tool.invalidArguments', message, hint }) }
    }
    const { readOnlyHint, idempotentHint } = entry.annotations ?? {}
    const { runId, signal, onProgress, resumed } = options

    if ('local' in entry) {
      if (resumed && !hold && !readOnlyHint && !idempotentHint) {
        return { result: unfinished('tool.interrupted', 'The process ended before this call had a result.') }
      }
      return { result: await callLocally(entry.local, args, options) }
    }

    const key = readOnlyHint ? undefined : idempotencyKey
    const { result, callId } = await entry.link.call(call.tool, args, {
      runId,
      signal,
      onProgress,
      idempotencyKey: key,
    })
    const code = errorOf(result)?.code
    // If the model saw a failure here, it might call again with a new idempotency key and write twice.
    const unsettled =
      code !== undefined &&
      (signal.aborted || code === 'engine.outcomeUnknown' || (resumed && REFUSED_BEFORE_KEY_CHECK.has(code)))
    return { result, callId, unsettled }
  }
}

/** As on an engine, a subject that lists no scopes is not limited by them. */
function mayUse(subject: Principal, tool: Tool): boolean {
  const { scopes } = subject
  if (tool.roles && !hasAnyRole(subject, tool.roles)) return false
  return !scopes || !tool.requiredScope || hasScope({ scopes }, tool.requiredScope)
}

function toEntry(definition: AnyToolDefinition): ToolboxEntry {
  try {
    if (isGoverned(definition)) {
      const { link, name, handler } = definition[ENGINE_LINK]
      if (definition.name === name && definition.handler === handler) return { ...definition, link }
      throw new Error(
        `Tool "${name}" runs on an engine, so its name and handler cannot be replaced. Use a policy.`,
      )
    }
    const local = normalizeTool(definition)
    if (!TOOL_NAME.test(local.name)) {
      throw new Error(
        `Tool ${JSON.stringify(local.name)}: Its name must be up to 64 letters, digits, "_" and "-", and start with a letter.`,
      )
    }
    if (local.auth === 'admin') {
      throw new Error(`Tool "${local.name}" needs the admin token, which only an engine can check.`)
    }
    const { name, description, inputSchema, annotations } = local
    return { name, description, inputSchema, annotations, local }
  } catch (error) {
    const hint = Array.isArray(definition) ? ' Spread a list of tools: [...some, another].' : ''
    throw new AgentError('agent.invalidOptions', `${messageOf(error)}${hint}`, error)
  }
}

function isGoverned(definition: AnyToolDefinition): definition is GovernedTool {
  return ENGINE_LINK in Object(definition)
}
