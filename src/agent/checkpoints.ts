import type { EngineLink, RunStatus } from '../contract/agent-run.ts'
import { messageOf } from '../contract/errors.ts'
import { AgentError } from './errors.ts'
import type { Graph } from './graph.ts'
import type { AgentOptions } from './options.ts'
import { stateOf } from './state.ts'
import type { Run } from './transcript.ts'

interface Destinations extends Pick<AgentOptions, 'onState'> {
  readonly links: readonly EngineLink[]
  readonly model: string
}

export type SaveCheckpoint = (status: RunStatus, errorCode?: string) => Promise<void>

/** Returns a function that passes the state to `onState` and the run's new nodes to each engine, one save at a time. */
export function createCheckpoint(
  graph: Graph,
  run: Run,
  { onState, links, model }: Destinations,
): SaveCheckpoint {
  const goalPosition = graph.positionOf(run.goal.id)
  let recorded = goalPosition
  let savedHead: string | undefined
  let queue: Promise<unknown> = Promise.resolve()

  async function save(status: RunStatus, errorCode?: string): Promise<void> {
    if (onState && savedHead !== graph.head) {
      const state = stateOf(graph)
      await onState(state)
      savedHead = state.head
    }
    const nodes = graph.saved.slice(recorded)
    if (nodes.length === 0 && status === 'running') return
    const summary = { model, steps: run.turns.length - 1, calls: run.calls, usage: run.usage, errorCode }
    const update = { runId: run.goal.runId, status, summary, goalPosition, from: recorded, nodes }
    for (const link of links) await link.record(update)
    recorded += nodes.length
  }

  return (status, errorCode) => {
    const saving = queue.then(() => save(status, errorCode))
    queue = saving.catch(() => {})
    return saving.catch((error: unknown) => {
      throw new AgentError('agent.saveFailed', `The run could not be saved: ${messageOf(error)}`, error)
    })
  }
}
