import { JSON_OPTION } from '../command.ts'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { OUTCOMES } from '../../audit/classify.ts'
import { isRowEvent } from '../../audit/stored-event.ts'
import type { AuditEvent, AuditPage } from '../../contract/audit.ts'
import type { Operation } from '../../contract/data.ts'
import { defineCommand } from '../command.ts'
import { operatorName } from '../operator.ts'
import { escapeLines, escapeText, renderChanges, renderTable, safeJson } from '../output/render.ts'
import type { Terminal } from '../output/terminal.ts'
import { evidenceCommands } from './audit-evidence.ts'
import { CALL_FILTERS, callFilter, counted, progressOn, TIME_HELP, timeOf } from './audit-options.ts'
import { undoCommand } from './audit-undo.ts'

const RECORD = {
  object: { help: "the object's name" },
  id: { help: "the record's id; JSON where the key has several fields" },
} as const

const EVENT_FILTERS = {
  ...CALL_FILTERS,
  object: { value: 'name', help: 'only this object' },
  id: { value: 'id', help: 'only this record of --object' },
  kind: { value: 'kind', choices: ['call', 'row'], help: 'only calls, or only changed rows' },
  outcome: { value: 'outcome', choices: OUTCOMES, help: 'only calls that ended so' },
} as const

const PAGE = {
  limit: { value: 'count', type: 'integer', help: 'how many events to show (default: 50)' },
  cursor: { value: 'text', help: 'go on where an earlier page ended' },
  json: JSON_OPTION,
} as const

export const commands = [
  defineCommand({
    name: 'audit list',
    summary: 'List calls and the rows that they changed, newest first',
    options: { ...EVENT_FILTERS, diff: { help: 'show arguments and field-by-field changes' }, ...PAGE },
    needs: 'engine',
    async run({ engine, options, terminal }) {
      const { object, id, kind, outcome, limit, cursor } = options
      const page = await engine.audit.query({
        ...callFilter(options),
        object,
        objectId: id,
        kind,
        outcome,
        limit,
        cursor,
      })
      printPage(terminal, page, options.json, options.diff ? describeEvents : tabulateEvents)
    },
  }),
  defineCommand({
    name: 'audit history',
    summary: "Show a record's changes, field by field, newest first",
    args: RECORD,
    options: PAGE,
    needs: 'engine',
    async run({ engine, settings, args, options: { limit, cursor, json }, terminal }) {
      printPage(
        terminal,
        await engine.audit.history(args.object, args.id, { limit, cursor }),
        json,
        describeEvents,
      )
      if (settings.audit.replay) return
      terminal.warn('Replay is off, so earlier values are not recorded. Set subsystems.audit.replay to true.')
    },
  }),
  defineCommand({
    name: 'audit as-of',
    summary: 'Show a record as it was at a time',
    args: { ...RECORD, time: { help: TIME_HELP } },
    options: { json: JSON_OPTION },
    needs: 'engine',
    async run({ engine, args, options, terminal }) {
      const row = await engine.audit.asOf(args.object, args.id, timeOf(args.time))
      if (options.json) terminal.json(row)
      else terminal.print(row ? valueLines(row).join('\n') : 'The record did not exist then.')
    },
  }),
  undoCommand,
  defineCommand({
    name: 'audit export',
    summary: 'Write events to standard output, oldest first',
    options: {
      format: { value: 'format', choices: ['jsonl', 'csv'], default: 'jsonl', help: 'JSON Lines or CSV' },
      ...EVENT_FILTERS,
    },
    needs: 'engine',
    async run({ engine, options, terminal }) {
      const { format, object, id, kind, outcome } = options
      const onProgress = progressOn(terminal, 'Events written')
      const text = engine.audit.export({
        ...callFilter(options),
        format,
        object,
        objectId: id,
        kind,
        outcome,
        onProgress,
      })
      // Escapes leave JSON's values as they are, but would change a CSV file's.
      const escaping = format === 'jsonl' || terminal.printsToTTY
      const output = Readable.from(text).map((lines: string) => (escaping ? escapeLines(lines) : lines))
      await pipeline(output, terminal.stdout, { end: false })
    },
  }),
  defineCommand({
    name: 'audit redact',
    summary: "Erase one record's values from the audit for good, leaving it verifiable",
    args: RECORD,
    options: { reason: { value: 'text', help: 'recorded with the redaction' }, json: JSON_OPTION },
    needs: 'engine',
    async run({ engine, args, options: { reason, json }, terminal }) {
      const erased = await engine.audit.redact(args.object, args.id, {
        actor: { key: operatorName(terminal) },
        reason,
      })
      if (json) return terminal.json(erased)
      const counts = [
        counted(erased.events, 'event'),
        counted(erased.approvals, 'approval'),
        counted(erased.storedResults, 'stored result'),
        counted(erased.agentRuns, 'agent run'),
      ]
      terminal.print(`Redacted ${counts.join(', ')} and ${counted(erased.abandonedJobs, 'abandoned job')}.`)
      if (erased.jobsStillDue > 0)
        terminal.warn(
          `Still to run, with their payloads: ${counted(erased.jobsStillDue, 'job')}. Redact again later.`,
        )
    },
  }),
  ...evidenceCommands,
]

function printPage(
  terminal: Terminal,
  page: AuditPage,
  json: boolean,
  render: (events: AuditEvent[]) => string,
) {
  if (json) terminal.json(page.rows)
  else terminal.print(page.rows.length > 0 ? render(page.rows) : 'No events.')
  if (page.nextCursor) terminal.warn(`There are more: go on with --cursor ${page.nextCursor}`)
}

function tabulateEvents(events: AuditEvent[]): string {
  const rows = events.map((event) => [
    `${event.ts.slice(0, 19)}Z`,
    event.callId,
    event.actorId,
    event.subjectId,
    event.action,
    event.object && [event.object, event.objectId].join(' ').trimEnd(),
    outcomeOf(event),
  ])
  return renderTable(['TIME', 'CALL', 'ACTOR', 'SUBJECT', 'ACTION', 'RECORD', 'OUTCOME'], rows)
}

function outcomeOf({ errorCode, meta }: AuditEvent): unknown {
  return errorCode ?? (meta?.undoneBy ? 'undone' : meta?.dryRun ? 'dry run' : meta?.outcome)
}

function describeEvents(events: AuditEvent[]): string {
  const describe = (event: AuditEvent) => {
    const { ts, actorId, subjectId, callId, action, errorCode, meta } = event
    const who = subjectId && subjectId !== actorId ? `${actorId} for ${subjectId}` : actorId
    return [
      escapeText(`${ts}  ${who}  call ${callId}`),
      ...(isRowEvent(event)
        ? [diffOf(event)]
        : [escapeText([action, errorCode].join(' ').trimEnd()), ...valueLines(meta?.args ?? {}, '  ')]),
      ...(meta?.redacted ? ['  (values redacted)'] : []),
    ].join('\n')
  }
  return events.map(describe).join('\n\n')
}

function diffOf({ action, object, objectId, before, after, changes, meta }: AuditEvent): string {
  const change = {
    operation: action as Operation,
    object: object ?? '',
    id: objectId,
    before,
    after: after ?? changes,
  }
  return renderChanges([{ ...change, ...(meta?.cascade === true && { cascade: true }) }])
}

function valueLines(values: object, indent = ''): string[] {
  return Object.entries(values).map(([name, value]) => `${indent}${escapeText(name)}: ${safeJson(value)}`)
}
