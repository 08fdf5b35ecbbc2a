import type { Approval } from '../../../src/contract/approval.ts'
import { path, queryString } from '../api.ts'
import { ApprovalBadges, Who } from '../components/outcome.tsx'
import { Ago, Tabs } from '../components/page.tsx'
import { Empty, PagedList } from '../components/states.tsx'
import { Text } from '../components/text.tsx'
import { gistOf, plural } from '../format.ts'
import { type Paged, usePages } from '../loading.ts'
import { useSession } from '../session.ts'
import { ApprovalDetail } from './approval.tsx'

interface ApprovalsProps {
  readonly approvalKey: string | undefined
  readonly show: string | undefined
  readonly pending: Paged<Approval>
}

export function ApprovalsPage({ approvalKey, show, pending }: ApprovalsProps) {
  const all = show === 'all'
  const base = approvalKey ? path`#/approvals/${approvalKey}` : '#/approvals'
  const Title = approvalKey ? 'h2' : 'h1'
  return (
    <div class={approvalKey ? 'split open' : 'split'}>
      <div class="master stack">
        <header class="heading">
          <Title class="title-text">Approvals</Title>
          <Tabs
            label="Requests"
            tabs={[
              { name: 'Waiting', href: base, current: !all },
              { name: 'All', href: `${base}?show=all`, current: all },
            ]}
          />
        </header>
        <span class="sr-only" role="status">
          {pending.data && `${plural(pending.data.length, 'request')} waiting`}
        </span>
        {all ? <AllEntries selected={approvalKey} /> : <Entries pages={pending} selected={approvalKey} />}
      </div>
      {approvalKey ? (
        <ApprovalDetail
          key={approvalKey}
          approvalKey={approvalKey}
          back={`#/approvals${queryString({ show })}`}
          onDecided={pending.reload}
        />
      ) : (
        <div class="placeholder">
          <Empty icon="inbox" title="No request is open">
            Choose one to see exactly what it would change.
          </Empty>
        </div>
      )}
    </div>
  )
}

function AllEntries({ selected }: { readonly selected: string | undefined }) {
  const { api } = useSession()
  const pages = usePages<Approval>('all', (cursor) => api.get('/approvals', { brief: 'true', cursor }), {
    live: true,
  })
  return <Entries pages={pages} selected={selected} show="all" />
}

interface EntriesProps {
  readonly pages: Paged<Approval>
  readonly selected: string | undefined
  readonly show?: string
}

function Entries({ pages, selected, show }: EntriesProps) {
  const empty = (
    <Empty icon="check" title={show ? 'No requests yet' : 'Nothing is waiting for you'}>
      When a policy holds a call that you made or may decide, it appears here by itself.
    </Empty>
  )
  return (
    <PagedList pages={pages} empty={empty}>
      {(entry) => (
        <li key={entry.approvalKey}>
          <a
            class="row"
            href={path`#/approvals/${entry.approvalKey}` + queryString({ show })}
            aria-current={entry.approvalKey === selected ? 'true' : undefined}
          >
            <span class="line">
              <strong class="clip">
                <Text>{entry.tool}</Text>
              </strong>
              <ApprovalBadges entry={entry} markWaiting={show !== undefined} />
            </span>
            <span class="clip code">
              <Text>{gistOf(entry.args)}</Text>
            </span>
            <span class="clamp small">
              <Text>{entry.reason.slice(0, 300)}</Text>
            </span>
            <span class="line muted small">
              <Who actor={entry.actor.label ?? entry.actor.id} subject={entry.subject.id} />
              <Ago time={entry.requestedAt} />
            </span>
          </a>
        </li>
      )}
    </PagedList>
  )
}
