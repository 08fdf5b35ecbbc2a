import { JSON_OPTION } from '../command.ts'
import { isEngineError } from '../../contract/errors.ts'
import type { UndoConflict, UndoResult } from '../../contract/audit-api.ts'
import { defineCommand } from '../command.ts'
import { operatorName } from '../operator.ts'
import { renderChanges, renderTable } from '../output/render.ts'
import { counted, TIME_HELP, timeOf } from './audit-options.ts'
import { findSubject } from './call.ts'

export const undoCommand = defineCommand({
  name: 'audit undo',
  summary: 'Undo a call, a run, or what an actor did between two times',
  args: { call: { help: "the call's id", optional: true } },
  options: {
    run: { value: 'id', help: 'undo this run' },
    actor: { value: 'id', help: 'undo what this credential did between --from and --to' },
    from: { value: 'time', help: TIME_HELP },
    to: { value: 'time', help: 'the end of the range (default: now)' },
    dryRun: { help: 'show the changes, and commit nothing' },
    force: { help: 'also undo calls that enqueued a job, which is not taken back' },
    as: { value: 'identity', help: 'undo under the grants of this identity, as `weave call` names it' },
    role: { value: 'name', type: 'list', help: 'or as yourself with these roles (default: the readerRoles)' },
    tenant: { value: 'id', help: 'the tenant that goes with --role' },
    json: JSON_OPTION,
  },
  needs: 'engine',
  async run({ args, options, terminal, ...opened }) {
    const { engine, settings } = opened
    const { run, actor, from, to, dryRun, force, role, tenant } = options
    const operator = operatorName(terminal)
    const subject = options.as
      ? await findSubject(opened, options.as)
      : { id: operator, roles: role.length > 0 ? role : settings.audit.readerRoles, tenantId: tenant }
    const range = { actor, from: from && timeOf(from), to: to ? timeOf(to) : from && new Date() }
    try {
      const result = await engine.audit.undo(
        { callId: args.call, runId: run, ...range, force, dryRun },
        { subject, actor: { key: operator }, action: 'cli.tool.undo_changes' },
      )
      if (options.json) terminal.json(result)
      else terminal.print(describeUndo(result))
    } catch (error) {
      if (!isEngineError(error)) throw error
      const conflicts = error.details?.conflicts as UndoConflict[] | undefined
      if (options.json) terminal.json({ error: error.toBody() })
      else if (conflicts) terminal.print(tabulateConflicts(conflicts))
      if (error.code === 'replay.notFound' || error.code === 'tool.notFound') {
        terminal.warn(
          `Looked with the roles ${subject.roles.join(', ')}. --as, --role and --tenant choose others.`,
        )
      }
      throw error
    }
  },
})

function describeUndo({ changes, warnings = [], dryRun, verdict, reason, callId }: UndoResult): string {
  const outcome = dryRun
    ? `Dry run: nothing was changed. Verdict: ${verdict}${reason ? ` (${reason})` : ''}.`
    : `Reversed ${counted(changes.length, 'change')}. To take this back: weave audit undo ${callId}`
  return [renderChanges(changes), ...warnings.map((warning) => `Warning: ${warning}`), outcome].join('\n')
}

function tabulateConflicts(conflicts: readonly UndoConflict[]): string {
  const rows = conflicts.map(({ object, id, reason, fields }) => [object, id, reason, fields?.join(', ')])
  return renderTable(['OBJECT', 'ID', 'CONFLICT', 'FIELDS'], rows)
}
