import { Judgement } from '../../policies/judgement.ts'
import type { CallMeta } from '../../audit/event.ts'
import type { StoredEvent } from '../../audit/stored-event.ts'
import { type RowChange, targetNamed } from '../../changes/change.ts'
import { isComplete, rowChangeOf } from '../../changes/events.ts'
import type { BacktestFinding } from '../../contract/audit-api.ts'
import type { EnqueuedJob } from '../../contract/data.ts'
import type { Executor } from '../../contract/executor.ts'
import type { Actor, Caller, Principal } from '../../contract/identity.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { PolicyContext } from '../../contract/policy.ts'
import type { Tool } from '../../contract/tool.ts'
import { policyAccess } from '../../data/data-access.ts'
import { explainFailure } from '../../data/failures.ts'
import { CallTransaction, type DataRuntime } from '../../data/transaction.ts'
import type { Text } from '../../db/database.ts'
import type { View } from '../../grants/view.ts'
import { type PolicySet, stepsOf } from '../../policies/policy-set.ts'
import { isObject } from '../../util/json.ts'
import type { PastTables } from './past-tables.ts'

interface Bench {
  readonly runtime: DataRuntime
  readonly executor: Executor
  readonly policySet: PolicySet
  readonly past: PastTables
}

/** A transaction whose reads see the past. It never opens a transaction of its own. */
class PastTransaction extends CallTransaction {
  readonly #past: PastTables

  constructor({ runtime, past }: Bench, subject: Principal, tool: string) {
    super(runtime, subject, tool)
    this.#past = past
  }

  override run<Row>(view: View | undefined, sql: string, values?: readonly Text[]): Promise<Row[]> {
    this.assertUsable()
    return this.#past.read<Row>(sql, values).catch((error: unknown) => {
      throw explainFailure(error, this.viewer, view)
    })
  }
}

/** What the policies make of one recorded call, or why that cannot be said. Calls must come newest first. */
export async function rejudge(
  bench: Bench,
  event: StoredEvent,
  rows: readonly StoredEvent[],
): Promise<Pick<BacktestFinding, 'now' | 'verdicts'> | { reason: string }> {
  const { executor, policySet, past } = bench
  const meta = event.meta as unknown as CallMeta
  if (!meta.args) return { reason: 'Its arguments have been redacted.' }
  const caller = callerOf(event, meta)
  const tool = executor.surface(caller).find(({ name }) => name === meta.tool)
  const args = await withDefaults(tool, meta.args)
  const tx = new PastTransaction(bench, caller.subject, meta.tool)
  const contexts = [{ tool: meta.tool, args }, ...stepsOf(meta.tool, args)].map(
    (step): PolicyContext => ({
      ...step,
      subject: caller.subject,
      actor: caller.actor,
      action: event.action,
      callId: event.callId,
      now: new Date(event.ts),
      signal: new AbortController().signal,
      dataAccess: policyAccess(tx),
    }),
  )

  // Time only runs backwards here, so `review`, which sees the rows as the call left them, is asked first.
  const [reviewed, decided] = [new Judgement(), new Judgement()]
  await past.rewindTo(event.id)
  past.doubt = undefined
  if (contexts.some((ctx) => policySet.covering(ctx.tool).some((policy) => policy.review))) {
    const changes =
      tool?.annotations?.readOnlyHint && rows.length === 0
        ? []
        : recordedChanges(bench, event, rows, contexts.length - 1)
    if (changes)
      await policySet.review(reviewed, contexts, changes, recordedJobs(past, meta), bench.runtime.catalog)
  }
  await past.rewindTo(rows[0]?.id ?? event.id)
  const reviewDoubt = past.doubt
  past.doubt = undefined
  await policySet.decide(decided, contexts)
  await tx.rollback()

  const judgements = decided.denial ? [decided] : [decided, reviewed]
  const doubt = past.doubt ?? (decided.denial ? undefined : reviewDoubt)
  if (doubt) return { reason: doubt }
  const denied = judgements.some(({ denial }) => denial)
  const now = denied ? 'denied' : judgements.some(({ rules }) => rules.length > 0) ? 'held' : 'allowed'
  return {
    now,
    verdicts: judgements.flatMap(({ verdicts }) => verdicts).filter(({ verdict }) => verdict !== 'mask'),
  }
}

function callerOf(event: StoredEvent, { subject, actorLabel, onBehalfOf }: CallMeta): Caller {
  const { actorId, actorType, subjectId, tenantId } = event
  return {
    subject: {
      roles: [],
      ...subject,
      id: subjectId ?? actorId,
      tenantId: tenantId ?? undefined,
    } as Principal,
    actor: { key: actorId, id: actorId, type: actorType as Actor['type'], label: actorLabel, onBehalfOf },
    scopes: ['admin'],
  }
}

/** A policy judges what the handler gets. Where today's schema no longer takes the arguments, they stand. */
async function withDefaults(tool: Tool | undefined, args: JsonObject): Promise<JsonObject> {
  try {
    const input = (await tool?.parse(args, { userId: args.userId as string | undefined }))?.input
    return isObject(input) ? input : args
  } catch {
    return args
  }
}

/** Undefined where there is nothing to review, or with a doubt where the changes are not known. */
function recordedChanges(
  { runtime, past }: Bench,
  event: StoredEvent,
  rows: readonly StoredEvent[],
  steps: number,
): readonly RowChange[] | undefined {
  const { verdicts = [], dryRun } = event.meta as unknown as CallMeta
  if (event.outcome !== 'allowed' || dryRun) {
    const stoppedByPolicy = verdicts.some(({ verdict }) => verdict !== 'mask')
    if (stoppedByPolicy || event.outcome === 'allowed')
      past.doubt = 'It committed nothing, so there are no changes for `review` to see.'
    return undefined
  }
  const changes = rows.flatMap((row) => {
    const target = targetNamed(runtime.catalog, row.object)
    return target ? [rowChangeOf(target, row)].filter(isComplete) : []
  })
  const whole = changes.length === rows.length && withSteps(changes, steps)
  if (whole) return whole
  past.doubt = 'Its changes were not recorded in full, and `review` needs them.'
  return undefined
}

function recordedJobs(past: PastTables, { jobs = [] }: CallMeta): EnqueuedJob[] {
  return jobs.map((job) => ({
    job,
    get payload() {
      past.doubt = 'A policy reads the payload of a job, which is not recorded.'
      return undefined
    },
  }))
}

/** Gives the changes of a batch their steps, if it was recorded without them and they can only be one for one. */
function withSteps(changes: readonly RowChange[], steps: number): readonly RowChange[] | undefined {
  if (steps === 0 || changes.every(({ step }) => step !== undefined)) return changes
  let step = -1
  const numbered = changes.map((change) => ({ ...change, step: change.cause === 'cascade' ? step : ++step }))
  return step === steps - 1 ? numbered : undefined
}
