import { createAuditLog } from '../../audit/append.ts'
import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { CallMeta } from '../../audit/event.ts'
import { scanEvents } from '../../audit/scan.ts'
import { selectEvents } from '../../audit/selection.ts'
import { readCalls, sourceIn, type StoredEvent } from '../../audit/stored-event.ts'
import type {
  Backtest,
  BacktestCall,
  BacktestFinding,
  BacktestRange,
  Outcome,
} from '../../contract/audit-api.ts'
import type { Executor } from '../../contract/executor.ts'
import type { Policy } from '../../contract/policy.ts'
import { type Problem, throwIfProblems } from '../../contract/problems.ts'
import type { DataRuntime } from '../../data/transaction.ts'
import { PolicySet } from '../../policies/policy-set.ts'
import { checkPolicies, unknownMatches } from '../../policies/policy-checks.ts'
import { PastTables } from './past-tables.ts'
import { requireReplay } from '../records.ts'
import { rejudge } from './rejudge.ts'

const UNGOVERNED = new Set(['ping', 'list_objects', 'describe_object', 'check_approval'])
/** Refusals that come before any policy is asked. */
const TURNED_AWAY =
  /^(auth|idempotency|request)\.|^(tool\.(notFound|invalidArguments|notPure)|mcp\.rate\.limited)$/

/** Judges recorded calls by other policies. It reads one snapshot, and runs no handler. */
export async function backtest(
  reading: Omit<DataRuntime, 'audit' | 'hooks'>,
  executor: Executor,
  policies: readonly Policy[],
  { onProgress, ...filter }: BacktestRange = {},
): Promise<Backtest> {
  const { db, catalog, settings } = reading
  const runtime = { ...reading, audit: createAuditLog(db, false), hooks: undefined }
  requireReplay(runtime)
  const policySet = new PolicySet(checked(runtime, policies), settings.limits.policyTimeoutMs)
  const selection = selectEvents({ ...filter, kind: 'call' })
  const changed: BacktestFinding[] = []
  const unjudged: (BacktestCall & { reason: string })[] = []
  let calls = 0

  const tx = db.begin({ isolation: 'repeatable read', unlimited: true })
  try {
    const audit = sourceIn(db, tx)
    const bench = { runtime, executor, policySet, past: new PastTables(db, tx, catalog) }
    for await (const events of scanEvents(audit, selection, { order: 'newest' })) {
      const governed = events.filter(reachedPolicies)
      const rowEvents = await readCalls(
        audit,
        governed.map(({ callId }) => callId),
        { where: IS_ROW_SQL },
      )
      const rows = Map.groupBy(rowEvents, ({ callId }) => callId)
      for (const event of governed) {
        const { callId, ts, actorId, subjectId } = event
        const meta = event.meta as unknown as CallMeta
        const then = policyOutcome(meta)
        const was = then === 'allowed' ? event.outcome! : then
        const call = { callId, ts, actorId, subjectId, tool: meta.tool, args: meta.args ?? null, was }
        const result = await rejudge(bench, event, rows.get(callId) ?? [])
        if ('reason' in result) unjudged.push({ ...call, ...result })
        else if (result.now !== then && result.now !== was) changed.push({ ...call, ...result })
        calls += 1
        onProgress?.({ progress: calls })
      }
    }
  } finally {
    await tx.rollback()
  }
  return {
    calls,
    unchanged: calls - changed.length - unjudged.length,
    changed: changed.reverse(),
    unjudged: unjudged.reverse(),
  }
}

function checked({ catalog }: DataRuntime, policies: readonly Policy[]): Policy[] {
  const problems: Problem[] = []
  const sources = checkPolicies(
    policies.map((policy) => ({ file: 'the policies under test', policy })),
    problems,
  )
  problems.push(...unknownMatches(sources, 'objects', [...catalog.objects.keys(), ...catalog.tables.keys()]))
  throwIfProblems(problems)
  return sources.map(({ policy }) => policy)
}

function reachedPolicies({ meta, errorCode }: StoredEvent): boolean {
  if (!meta || meta.repeatOf || UNGOVERNED.has(meta.tool as string)) return false
  return Boolean(meta.verdicts ?? ((meta.args ?? meta.redacted) && !TURNED_AWAY.test(errorCode ?? '')))
}

function policyOutcome({ verdicts = [] }: CallMeta): Outcome {
  const said = (kind: string) => verdicts.some(({ verdict }) => verdict === kind)
  return said('deny') ? 'denied' : said('hold') ? 'held' : 'allowed'
}
