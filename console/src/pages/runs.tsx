import type { RunStatus, StoredRun } from '../../../src/contract/agent-run.ts'
import { path } from '../api.ts'
import { Badge, type Tone } from '../components/badge.tsx'
import { Who } from '../components/outcome.tsx'
import { Ago, Heading, Labelled } from '../components/page.tsx'
import { Empty, PagedList } from '../components/states.tsx'
import { Text } from '../components/text.tsx'
import { plural, readForm } from '../format.ts'
import { usePages } from '../loading.ts'
import { useSession } from '../session.ts'

const STATUSES: Readonly<Record<RunStatus, readonly [string, Tone]>> = {
  running: ['Running', 'accent'],
  completed: ['Completed', 'good'],
  paused: ['Waiting for approval', 'warn'],
  limited: ['Stopped at a limit', 'warn'],
  aborted: ['Aborted', 'plain'],
  failed: ['Failed', 'bad'],
}

export function RunBadge({ status }: { readonly status: RunStatus }) {
  const [label, tone] = STATUSES[status]
  return <Badge tone={tone}>{label}</Badge>
}

export function RunsPage() {
  const { api } = useSession()
  const runs = usePages<StoredRun>('runs', (cursor) => api.get('/runs', { cursor }), { live: true })
  const empty = (
    <Empty icon="runs" title="No Agent runs yet">
      An Agent that uses this engine’s tools records its runs here. Start one with <code>weave agent</code>.
    </Empty>
  )
  return (
    <div class="page narrow">
      <Heading title="Runs" />
      <PagedList pages={runs} empty={empty}>
        {(run) => (
          <li key={run.runId}>
            <a class="row" href={path`#/runs/${run.runId}`}>
              <span class="line">
                <strong class="clamp">
                  <Text>{run.goal?.slice(0, 300) ?? run.runId}</Text>
                </strong>
                <RunBadge status={run.status} />
              </span>
              <span class="line muted small">
                <span>
                  <Who actor={run.actorId} subject={run.subjectId} /> · {plural(run.calls, 'call')}
                </span>
                <Ago time={run.startedAt} />
              </span>
            </a>
          </li>
        )}
      </PagedList>
      <form
        class="inline-form"
        onSubmit={(event) => location.assign(path`#/runs/${readForm(event).runId ?? ''}`)}
      >
        <Labelled label="Open a run by its X-Run-Id">
          <input name="runId" required autoCapitalize="none" spellcheck={false} />
        </Labelled>
        <button type="submit" class="button">
          Open
        </button>
      </form>
    </div>
  )
}
