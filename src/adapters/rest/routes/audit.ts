import { invalidRequest } from '../../../contract/errors.ts'
import type { AuditApi } from '../../../contract/audit-api.ts'
import { DRY_RUN } from './objects.ts'
import { count, oneOf, PAGING, type Parameter, readBody, required, text } from '../parameters.ts'
import { answer, type Route, route, textOf } from '../route.ts'

const CALLS = {
  actor: text('Who held the credential.'),
  subject: text('Whose grants applied.'),
  tool: text('The tool that was called.'),
  from: time('The earliest time'),
  to: time('The latest time'),
}

const RECORD = {
  object: text('The name of an object.'),
  objectId: text('The id of a record; JSON for a key of several fields.'),
}

/** An unescaped `+` in a URL arrives as a space. */
function time(what: string): Parameter<string> {
  return { ...text(`${what}, in ISO 8601.`), read: (value) => value.replace(/(T[\d:.]+) (?=\d)/, '$1+') }
}

export function auditRoutes(audit: Pick<AuditApi, 'as'>): Route[] {
  return [
    route({
      id: 'queryAudit',
      method: 'GET',
      path: '/audit',
      summary: 'List audit events, newest first',
      query: {
        ...RECORD,
        callId: text('The events of one call.'),
        runId: text('The events of one run.'),
        action: text('Such as `update` or `mcp.tool.refund`.'),
        kind: oneOf(['call', 'row'], 'Only calls, or only changed rows.'),
        outcome: oneOf(['allowed', 'held', 'denied', 'failed'], 'How the call ended.'),
        ...CALLS,
        ...PAGING,
      },
      handle: async ({ caller, query }) => answer(await audit.as(caller).query(query)),
    }),
    route({
      id: 'recordHistory',
      method: 'GET',
      path: '/audit/history',
      summary: "List a record's changes, newest first",
      query: { ...RECORD, ...PAGING },
      handle: async ({ caller, query: { object, objectId, ...page } }) =>
        answer(
          await audit.as(caller).history(required(object, 'object'), required(objectId, 'objectId'), page),
        ),
    }),
    route({
      id: 'recordAsOf',
      method: 'GET',
      path: '/audit/as-of',
      summary: 'Get a record as it was at a time',
      query: { ...RECORD, at: time('The time (now, by default)') },
      handle: async ({ caller, query: { object, objectId, at = new Date() } }) =>
        answer({
          row: await audit.as(caller).asOf(required(object, 'object'), required(objectId, 'objectId'), at),
        }),
    }),
    route({
      id: 'auditStats',
      method: 'GET',
      path: '/audit/stats',
      summary: 'Count calls by outcome over time',
      query: { ...CALLS, bucketMs: count('The length of one interval.') },
      handle: async ({ caller, query }) => answer(await audit.as(caller).stats(query)),
    }),
    route({
      id: 'sealStatus',
      method: 'GET',
      path: '/audit/seal',
      summary: 'Say how much of the audit is sealed',
      handle: async ({ caller }) => answer(await audit.as(caller).sealStatus()),
    }),
    route({
      id: 'undo',
      method: 'POST',
      path: '/audit/undo',
      summary: 'Undo a call, a run, or what an actor did between two times',
      tool: 'undo_changes',
      query: DRY_RUN,
      body: {
        callId: { type: 'string' },
        runId: { type: 'string' },
        actor: { type: 'string' },
        from: { type: 'string', format: 'date-time' },
        to: { type: 'string', format: 'date-time' },
        force: { type: 'boolean', description: 'Undo calls that enqueued a job too.' },
        dryRun: { type: 'boolean' },
      },
      handle({ call, query, body }) {
        const { callId, runId, dryRun = false, ...rest } = readBody(body)
        if (typeof dryRun !== 'boolean') throw invalidRequest('"dryRun" must be true or false.')
        if ((callId ?? runId ?? rest.actor) === undefined)
          throw invalidRequest('An undo needs "callId", "runId", or "actor" with "from" and "to".')
        const target = {
          ...(callId !== undefined && { call_id: callId }),
          ...(runId !== undefined && { run_id: runId }),
        }
        return call(
          'undo_changes',
          { ...target, ...rest },
          {
            dryRun: dryRun || query.dry_run,
            // Like `engine.audit.undo`, returns the undo's own call id, so that the undo can itself be undone.
            render: (result, ownId) => JSON.stringify({ callId: ownId, ...JSON.parse(textOf(result)) }),
          },
        )
      },
    }),
  ]
}
