import { fromHandler } from './registered-tool.ts'
import type { PolicySet } from '../policies/policy-set.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { RegisteredTool } from './registered-tool.ts'
import type { KeyStore } from '../auth/key-store.ts'
import type { Profile } from '../grants/view.ts'
import { messageOf } from '../contract/errors.ts'
import type { Caller } from '../contract/identity.ts'
import { hasAnyRole, hasScope } from '../util/identity.ts'
import { checkTool, normalizeTool } from './definition/normalize-tool.ts'
import { type Problem, throwIfProblems } from '../contract/problems.ts'
import type { AnyToolDefinition, Tool } from '../contract/tool.ts'
import { withMaskableOutput } from './definition/tool-output.ts'
import { usableViews } from '../grants/describe.ts'
import { BUILTINS } from './builtin/index.ts'
import { KEY_TOOLS, keyTools } from './builtin/key-tools.ts'

export interface ToolSource {
  readonly file: string
  readonly definition: AnyToolDefinition
}

const KEY_TOOL_NAMES = Object.values(KEY_TOOLS)
const RESERVED_PREFIX = /^(search|get|create|update|delete)_/

/** An engine's tools, and each caller's part of them. */
export class Registry {
  readonly #tools = new Map<string, RegisteredTool>(BUILTINS.map((builtin) => [builtin.tool.name, builtin]))
  readonly #surfaces = new WeakMap<Profile, Map<string, readonly Tool[]>>()
  #checkComplete = () => {}
  #closed = false

  tools(): Tool[] {
    return [...this.#tools.values()].map(({ tool }) => tool)
  }

  names(): string[] {
    return [...this.#tools.keys(), ...KEY_TOOL_NAMES]
  }

  sources(): ToolSource[] {
    return [...this.#tools.values()].flatMap(({ file, tool }) =>
      file ? { file, definition: tool.definition } : [],
    )
  }

  /** `check` throws if the engine cannot start with the tools that it has by then. */
  beforeFirstUse(check: () => void): void {
    this.#checkComplete = check
  }

  addKeyTools(keys: KeyStore['keys']): void {
    for (const registered of keyTools(keys)) this.#tools.set(registered.tool.name, registered)
  }

  /** Adds all of the tools, or reports why not and adds none. */
  add(sources: readonly ToolSource[], problems: Problem[]): void {
    if (this.#closed) {
      throw new Error(
        'Tools cannot be registered once the engine has started. Register them before listening or calling.',
      )
    }
    const known = problems.length
    const added = new Map<string, RegisteredTool>()
    for (const source of sources) {
      const registered = this.#check(source, problems)
      if (!registered) continue
      const { name } = registered.tool
      const twin = added.get(name) ?? this.#tools.get(name)
      if (twin?.file) {
        const message = `The tool "${name}" is a duplicate: ${twin.file} already defines it.`
        problems.push({ file: source.file, place: 'name', message, fix: 'Rename or remove one of them.' })
      } else added.set(name, registered)
    }
    if (problems.length === known)
      for (const registered of added.values()) this.#tools.set(registered.tool.name, registered)
  }

  /** From here on the tools are fixed, as hosts may cache their lists. */
  close(): void {
    if (this.#closed) return
    this.#checkComplete()
    this.#closed = true
  }

  find(name: string): RegisteredTool | undefined {
    this.close()
    return this.peek(name)
  }

  /** For background work, which may start while a host is still adding its tools. */
  peek(name: string): RegisteredTool | undefined {
    return this.#tools.get(name)
  }

  /** A definition that a host passes: the registered one, or one of its own under the same rules. */
  adopt(definition: AnyToolDefinition): RegisteredTool | undefined {
    const own = this.find(definition?.name)
    if (own && (own.tool.definition === definition || own.tool === (definition as unknown))) return own
    const problems: Problem[] = []
    const registered = this.#check({ file: 'executor.execute', definition }, problems)
    throwIfProblems(problems)
    return registered
  }

  surface(
    { runtime, policies }: { runtime: DataRuntime; policies: PolicySet },
    caller: Caller,
  ): readonly Tool[] {
    this.close()
    const { profile } = runtime.viewers(caller.subject)
    const { type } = caller.actor
    const admin = Boolean(process.env.MCP_ADMIN_TOKEN)
    const key = `${type} ${admin} ${caller.scopes.join(' ')}`
    return this.#surfaces
      .getOrInsertComputed(profile, () => new Map())
      .getOrInsertComputed(key, () => {
        const views = usableViews({ profile })
        const shows = ({ tool, listed, scope }: RegisteredTool) =>
          (type !== 'anonymous' || tool.auth === 'public') &&
          (tool.auth !== 'admin' || admin) &&
          (!tool.roles || hasAnyRole(caller.subject, tool.roles)) &&
          // An OAuth client can get a scope that it lacks, but only by calling a tool that needs it.
          (!scope || type === 'oauth' || hasScope(caller, scope)) &&
          (listed?.(views, policies.policies.length > 0) ?? true)
        return [...this.#tools.values()]
          .filter(shows)
          .map(({ tool }) => (policies.covering(tool.name).length > 0 ? withMaskableOutput(tool) : tool))
      })
  }

  #check({ file, definition }: ToolSource, problems: Problem[]): RegisteredTool | undefined {
    try {
      const tool = normalizeTool(definition)
      checkTool(tool)
      const { name } = tool
      const own = this.#tools.get(name)
      const prefix = RESERVED_PREFIX.exec(name)?.[0]
      const taken = KEY_TOOL_NAMES.includes(name) || (own && !own.file && name !== 'ping')
      if (!prefix && !taken) return fromHandler(tool, file)
      const message = `The name "${name}" is reserved for the engine's own tools${prefix ? `, like all that start with "${prefix}"` : ''}.`
      problems.push({
        file,
        place: 'name',
        message,
        fix: 'Name it for its business purpose, as in refund_order or find_customer.',
      })
    } catch (error) {
      problems.push({
        file,
        message: messageOf(error),
        fix: 'Correct the definition: { name, description, inputSchema, handler }.',
      })
    }
    return undefined
  }
}
