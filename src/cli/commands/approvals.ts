import { eachRow } from '../../util/pages.ts'
import { JSON_OPTION } from '../command.ts'
import { CommandError } from '../command-error.ts'
import {
  type Approval,
  APPROVAL_STATUSES,
  type ApprovalQuery,
  type Approvals,
} from '../../contract/approval.ts'
import { defineCommand } from '../command.ts'
import { operatorName } from '../operator.ts'
import { escapeText, renderChanges, renderTable, safeJson } from '../output/render.ts'

const SHORT_KEY_LENGTH = 12
const MIN_KEY_LENGTH = 6
const PAGE_ROWS = 200
const KEY = { key: { help: 'the approval key, or enough of its start to be unique' } } as const

export const commands = [
  defineCommand({
    name: 'approvals list',
    summary: 'List held calls, newest first',
    options: {
      status: {
        value: 'status',
        choices: [...APPROVAL_STATUSES, 'all'],
        default: 'pending',
        help: 'which to list',
      },
      limit: { value: 'count', type: 'integer', default: 50, help: 'how many to list' },
      json: JSON_OPTION,
    },
    needs: 'engine',
    async run({ engine, options: { status, limit, json }, terminal }) {
      const entries: Approval[] = []
      for await (const entry of eachEntry(engine.tools.executor.approvals, {
        ...(status !== 'all' && { status }),
        brief: !json,
      })) {
        if (entries.length === limit) {
          terminal.warn(`There are more than these ${limit}. Raise --limit to see them.`)
          break
        }
        entries.push(entry)
      }
      if (json) return terminal.json(entries)
      if (entries.length === 0)
        return terminal.print(status === 'all' ? 'No approvals.' : `No ${status} approvals.`)
      const rows = entries.map((entry) => [
        entry.approvalKey.slice(0, SHORT_KEY_LENGTH),
        entry.revision,
        entry.status,
        entry.tool,
        entry.subject.id,
        entry.requestedAt,
        entry.reason,
      ])
      terminal.print(
        renderTable(['KEY', 'REVISION', 'STATUS', 'TOOL', 'SUBJECT', 'REQUESTED', 'REASON'], rows),
      )
    },
  }),
  defineCommand({
    name: 'approvals show',
    summary: 'Show a held call and the changes that it would make',
    args: KEY,
    options: { json: JSON_OPTION },
    needs: 'engine',
    async run({ engine, args, options, terminal }) {
      const entry = await findEntry(engine.tools.executor.approvals, args.key)
      if (options.json) terminal.json(entry)
      else terminal.print(describeEntry(entry))
    },
  }),
  decision('approve', 'Approve a held call, and show what was approved'),
  decision('reject', 'Reject a held call, so that its retries are denied'),
]

function decision(verb: 'approve' | 'reject', summary: string) {
  return defineCommand({
    name: `approvals ${verb}`,
    summary,
    args: KEY,
    options: {
      revision: { value: 'number', type: 'integer', default: 1, help: 'the revision that you looked at' },
      reason: { value: 'text', help: 'recorded with the decision' },
      by: { value: 'name', help: 'who decides, for the record (default: cli:<your user name>)' },
      json: JSON_OPTION,
    },
    needs: 'engine',
    async run({ engine, args, options: { revision, reason, by, json }, terminal }) {
      const { approvals } = engine.tools.executor
      const entry = await findEntry(approvals, args.key)
      if (!json) terminal.print(`${describeEntry(entry)}\n`)
      if (entry.status === 'pending' && entry.revision !== revision) {
        throw new CommandError(
          `This request is at revision ${entry.revision}, not ${revision}. Nothing was decided.`,
          `Look at it, then repeat with --revision ${entry.revision}.`,
        )
      }
      const decided = await approvals[verb](entry.approvalKey, by ?? operatorName(terminal), {
        revision,
        reason,
      })
      if (json) terminal.json(decided)
      else terminal.print(OUTCOMES[decided.status])
      return decided.status === 'failed' || decided.status === 'pending' ? 1 : 0
    },
  })
}

const OUTCOMES: Record<Approval['status'], string> = {
  approved: 'Approved. The call runs when its caller repeats it.',
  executed: 'Approved, and the call has run.',
  failed: 'Approved, but the call failed. See `weave audit list`.',
  pending: 'The data has changed since the preview, so the call did not run and is pending again.',
  rejected: 'Rejected.',
  expired: 'The request has expired.',
}

function eachEntry(approvals: Approvals, query: ApprovalQuery): AsyncGenerator<Approval> {
  return eachRow((cursor) => approvals.query({ ...query, limit: PAGE_ROWS, cursor }))
}

async function findEntry(approvals: Approvals, key: string): Promise<Approval> {
  if (key.length < MIN_KEY_LENGTH)
    throw new CommandError(`Give at least ${MIN_KEY_LENGTH} characters of the key.`)
  const { rows: found } = await approvals.query({ approvalKey: key })
  // There can be many settled approvals, so they are searched only if no pending one matches.
  for (const query of [{ status: 'pending' }, {}] as const) {
    if (found.length > 0) break
    for await (const { approvalKey } of eachEntry(approvals, { ...query, brief: true }))
      if (approvalKey.startsWith(key)) found.push(...(await approvals.query({ approvalKey })).rows)
  }
  if (found.length > 1)
    throw new CommandError(`${found.length} approval keys start with "${key}".`, 'Give more of the key.')
  if (!found[0]) throw new CommandError(`No approval has the key "${key}".`, 'See `weave approvals list`.')
  return found[0]
}

function describeEntry(entry: Approval): string {
  const facts = [
    ['Key', entry.approvalKey],
    ['Status', `${entry.status}, revision ${entry.revision}`],
    ['Tool', entry.tool],
    ['Arguments', safeJson(entry.args)],
    ['Subject', entry.subject.id],
    ['Actor', entry.actor.id],
    ['Held since', entry.requestedAt],
    ['Held for', entry.reason],
    ['Decided by', entry.decidedBy],
    ['Note', entry.decisionReason],
    ['Warning', entry.stale && 'An earlier revision was approved, but the data has changed since.'],
    ['Differs in', entry.staleFields?.join(', ')],
    ['Warning', entry.alreadyRan && `An identical call already ran, last at ${entry.alreadyRan.at}.`],
    ...entry.warnings.map((warning) => ['Warning', warning] as const),
    ...entry.jobs.map(({ job, payload }) => ['Job', `${job} ${safeJson(payload)}`] as const),
  ] as const
  const preview = entry.preview ? renderChanges(entry.preview) : 'No preview: the tool is not pure.'
  return [
    ...facts.flatMap(([label, text]) => (text ? `${label.padEnd(12)}${escapeText(text)}` : [])),
    '',
    preview,
  ].join('\n')
}
