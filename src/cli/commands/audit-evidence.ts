import { JSON_OPTION } from '../command.ts'
import { prune } from '../../audit/prune.ts'
import { checkpoint } from '../../audit/seal.ts'
import { verify } from '../../audit/verify.ts'
import type { Verification } from '../../contract/audit-api.ts'
import { ensureSystemTables } from '../../db/system-tables.ts'
import { defineCommand } from '../command.ts'
import { operatorName } from '../operator.ts'
import { counted, progressOn, TIME_HELP, timeOf } from './audit-options.ts'

// These commands start no engine, so the audit can be checked even when a project file is broken.

export const evidenceCommands = [
  defineCommand({
    name: 'audit verify',
    summary: 'Check that no sealed event was edited, deleted or inserted',
    options: {
      checkpoint: {
        value: 'text',
        help: 'what `weave audit checkpoint` printed earlier, to expose a rewritten chain',
      },
      json: JSON_OPTION,
    },
    needs: 'database',
    async run({ db, options, terminal }) {
      await ensureSystemTables(db)
      const onProgress = progressOn(terminal, 'Seals checked')
      const result = await verify(db, { checkpoint: options.checkpoint, onProgress })
      if (options.json) terminal.json(result)
      else terminal.print(describeVerification(result, options.checkpoint !== undefined))
      return result.ok ? 0 : 1
    },
  }),
  defineCommand({
    name: 'audit checkpoint',
    summary: 'Seal what is open and print the head of the chain, to keep elsewhere',
    options: { json: JSON_OPTION },
    needs: 'database',
    async run({ db, options, terminal }) {
      await ensureSystemTables(db)
      const head = await checkpoint(db, { onProgress: progressOn(terminal, 'Sealed up to event') })
      if (options.json) terminal.json(head)
      else terminal.print(head.checkpoint)
    },
  }),
  defineCommand({
    name: 'audit prune',
    summary: 'Delete old events for good, leaving the rest verifiable',
    options: {
      before: { value: 'time', required: true, help: `delete what is older: ${TIME_HELP}` },
      reason: { value: 'text', help: 'recorded with the pruning' },
      force: { help: 'prune although the audit does not verify' },
      json: JSON_OPTION,
    },
    needs: 'database',
    async run({ db, options: { before, reason, force, json }, terminal }) {
      await ensureSystemTables(db)
      const result = await prune(db, {
        before: timeOf(before),
        actor: { key: operatorName(terminal) },
        reason,
        force,
        onProgress: progressOn(terminal, 'Events deleted'),
      })
      if (json) terminal.json(result)
      else terminal.print(`Deleted ${counted(result.events, 'event')}.`)
    },
  }),
]

function describeVerification(result: Verification, hadCheckpoint: boolean): string {
  const { problem, events, seals, redactedEvents, unsealedEvents, prunedBefore } = result
  if (problem) return `The audit has been tampered with.\n${problem.message}`
  return [
    `OK: ${counted(events, 'event')} under ${counted(seals, 'seal')}.`,
    hadCheckpoint && 'The chain holds the checkpoint.',
    redactedEvents > 0 && `Redacted: the values of ${counted(redactedEvents, 'event')}.`,
    prunedBefore && `Pruned: events before ${prunedBefore}.`,
    unsealedEvents > 0 && `Not sealed yet, so not checked: ${counted(unsealedEvents, 'newer event')}.`,
  ]
    .filter(Boolean)
    .join('\n')
}
