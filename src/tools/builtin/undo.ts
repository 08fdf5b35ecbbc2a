import { defineBuiltin } from './builtin.ts'

interface UndoArgs {
  readonly call_id?: string
  readonly run_id?: string
  readonly actor?: string
  readonly from?: string
  readonly to?: string
  readonly force?: boolean
}

export const undoChanges = defineBuiltin<UndoArgs>({
  name: 'undo_changes',
  description:
    'Take back the changes of one call, of one run, or of one actor between two times: all, or none.',
  properties: {
    call_id: { type: 'string' },
    run_id: { type: 'string' },
    actor: { type: 'string', description: 'Needs from and to.' },
    from: { type: 'string', description: 'An ISO 8601 time.' },
    to: { type: 'string', description: 'An ISO 8601 time.' },
    force: { type: 'boolean', description: 'Undo even calls that enqueued a job, whose effects remain.' },
  },
  scope: 'records:write',
  listed: (views) =>
    views.some(({ grants }) =>
      grants.some(
        (grant) => grant.undo || (!grant.through && (grant.create || grant.update || grant.delete)),
      ),
    ),
  async run({ call_id: callId, run_id: runId, ...rest }, work) {
    const { undoCalls } = await import('../../history/undo/undo.ts')
    const { warnings } = await work.access.write(() =>
      undoCalls(work.tx, { callId, runId, ...rest }, work.call.origin.callId),
    )
    return work.shownChanges(warnings)
  },
})
