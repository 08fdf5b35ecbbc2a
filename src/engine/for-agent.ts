import type { RunStore } from '../contract/agent-run.ts'
import { toPrincipal } from '../auth/principals.ts'
import { ENGINE_LINK, type EngineLink, type GovernedTool } from '../contract/agent-run.ts'
import type { Executor } from '../contract/executor.ts'
import type { Caller, HostActor, Principal } from '../contract/identity.ts'
import { hostActor } from '../util/identity.ts'

export interface ForAgentOptions {
  readonly subject: Principal
  readonly actor?: HostActor
  /** The subject's own by default, or else reading and writing records. */
  readonly scopes?: readonly string[]
  /** `false` keeps the run's graph out of the database. Its calls are audited all the same. */
  readonly store?: boolean
}

// A host is trusted with every scope, but here a model chooses the calls.
const DEFAULT_SCOPES = ['records:read', 'records:write']

/** The tools that a subject may use, each of which calls the executor. */
export function toolsForAgent(
  { executor, runs }: { readonly executor: Executor; readonly runs: Pick<RunStore, 'save'> },
  options: ForAgentOptions,
): GovernedTool[] {
  const caller = callerOf(options)
  const link: EngineLink = {
    call: (tool, args, request) => executor.call(tool, args, { ...request, caller, transport: 'agent' }),
    record: async (update) => (options.store === false ? undefined : runs.save(caller, update)),
  }
  // A tool behind the admin token is left out: the token would have to pass through the model.
  return executor
    .surface(caller)
    .filter((tool) => tool.auth !== 'admin')
    .map(({ name, description, inputSchema, annotations }) => {
      const handler: GovernedTool['handler'] = async ({ args, signal }) =>
        (await link.call(name, args, { signal })).result
      return { name, description, inputSchema, annotations, handler, [ENGINE_LINK]: { link, name, handler } }
    })
}

function callerOf({ subject: given, actor, scopes }: ForAgentOptions): Caller {
  const subject = toPrincipal(given)
  return Object.freeze({
    subject,
    actor: hostActor(actor, 'agent'),
    scopes: scopes ?? subject.scopes ?? DEFAULT_SCOPES,
  })
}
