import { useEffect, useState } from 'preact/hooks'
import type { StoredNode, StoredRunGraph } from '../../../src/contract/agent-run.ts'
import type { Approval } from '../../../src/contract/approval.ts'
import type { AuditEvent } from '../../../src/contract/audit.ts'
import { errorBodyOf, path } from '../api.ts'
import { Badge, OPERATION_TONES } from '../components/badge.tsx'
import { RecordName } from '../components/changes.tsx'
import { ApprovalBadges, CallBadges } from '../components/outcome.tsx'
import { Ago, Heading } from '../components/page.tsx'
import { Await, Empty, Notice } from '../components/states.tsx'
import { LongText, Text } from '../components/text.tsx'
import { UndoButton } from '../components/undo.tsx'
import { Facts, FoldedList } from '../components/value.tsx'
import { actorOf, isRowEvent, metaOf } from '../events.ts'
import { readPages, useLoad } from '../loading.ts'
import { type Branch, buildGraph } from '../run-graph.ts'
import { useSession } from '../session.ts'
import { activityHref } from './activity-filters.tsx'
import { RunBadge } from './runs.tsx'

const MAX_PAGES = 10

export function RunPage({ runId }: { readonly runId: string }) {
  const { api, me } = useSession()
  const readAll = <T,>(list: string, query = {}) =>
    readPages<T>((cursor) => api.get(list, { ...query, runId, cursor, limit: me.maxPageRows }), MAX_PAGES)
  // Calls that share an X-Run-Id are a run too, though no Agent recorded it.
  const readRun = () =>
    api.get<StoredRunGraph>(path`/runs/${runId}`).catch((error: unknown) => {
      if (errorBodyOf(error).code !== 'request.notFound') throw error
      return undefined
    })
  const [live, setLive] = useState(false)
  const loaded = useLoad(
    runId,
    () =>
      Promise.all([
        readRun(),
        readAll<AuditEvent>('/audit'),
        readAll<Approval>('/approvals', { brief: true }),
      ]),
    { live },
  )
  const [run, events, approvals] = loaded.data ?? []
  useEffect(() => setLive(run?.status === 'running' || run?.status === 'paused'), [run?.status])
  const items = buildGraph(run?.nodes ?? [], events?.rows ?? [], approvals?.rows ?? [])
  const first = events?.rows.at(-1)
  const actor = run?.actorId ?? (first && actorOf(first))
  const subject = run?.subjectId ?? first?.subjectId
  const started = run?.startedAt ?? first?.ts

  return (
    <div class="page">
      <Heading
        back={{ href: '#/runs', label: 'Runs' }}
        title="Run"
        badges={run && <RunBadge status={run.status} />}
      >
        {events?.rows.some(isRowEvent) && <UndoButton label="Undo run…" target={() => ({ runId })} />}
      </Heading>
      <Await loaded={loaded}>
        {() =>
          items.length === 0 ? (
            <Empty icon="runs" title="No such run">
              Check the id, or look for its calls in <a href={activityHref({})}>Activity</a>. It may be one
              that you are not allowed to read.
            </Empty>
          ) : (
            <>
              <div class="card">
                <Facts
                  facts={{
                    Actor: actor && <Text>{actor}</Text>,
                    For: subject && <Text>{subject}</Text>,
                    Started: started && <Ago time={started} />,
                    Model: run && <Text>{run.model}</Text>,
                    Tokens: run?.usage.totalTokens.toLocaleString('en'),
                    Error: run?.errorCode && <Text>{run.errorCode}</Text>,
                    Id: <Text>{runId}</Text>,
                  }}
                />
              </div>
              {events?.nextCursor && (
                <Notice tone="warn" title="This run is too long to draw whole">
                  Only its newest {events.rows.length.toLocaleString('en')} events are shown. An undo covers
                  all of it.
                </Notice>
              )}
              <ol class="graph" aria-label="The run, in order">
                {items.map((item, index) =>
                  'changes' in item ? (
                    <CallBranch key={index} branch={item} />
                  ) : (
                    <Words key={index} node={item} />
                  ),
                )}
              </ol>
            </>
          )
        }
      </Await>
    </div>
  )
}

function Words({ node: { kind, text } }: { readonly node: StoredNode }) {
  return (
    <li class={kind}>
      <div class="node words">
        {kind !== 'step' && <span class="kind">{kind}</span>}
        <span>
          {text === undefined ? (
            <span class="muted">The words were not stored, or are shown only to the run’s own subject.</span>
          ) : (
            <LongText>{text}</LongText>
          )}
        </span>
      </div>
    </li>
  )
}

function CallBranch({
  branch: { tool, event, approvalKey, approval, changes },
}: {
  readonly branch: Branch
}) {
  // The entry may have been asked and decided again since this call ran.
  const decider = (event && metaOf(event).approvedBy) ?? approval?.decidedBy
  return (
    <li class="branch">
      <a class="node" href={event && path`#/calls/${event.callId}`}>
        <span class="kind">Call</span>
        <span class="line">
          <strong class="clip">
            <Text>{tool}</Text>
          </strong>
          {event && <CallBadges event={event} />}
        </span>
      </a>
      {approvalKey && (
        <a class="node" href={path`#/approvals/${approvalKey}`}>
          <span class="kind">Approval</span>
          <span class="line">
            <span class="clip">{decider ? <Text>{`By ${decider}`}</Text> : 'Not decided'}</span>
            {approval && <ApprovalBadges entry={approval} />}
          </span>
        </a>
      )}
      {changes.length > 0 && (
        <div class="node">
          <span class="kind">Rows</span>
          <FoldedList items={changes} first={4} noun="row">
            {(change, index) => (
              <span class="line" key={index}>
                <RecordName change={change} linked />
                <Badge tone={OPERATION_TONES[change.operation]}>{change.operation}</Badge>
              </span>
            )}
          </FoldedList>
        </div>
      )}
    </li>
  )
}
