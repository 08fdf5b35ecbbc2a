import { useEffect, useErrorBoundary, useRef, useState } from 'preact/hooks'
import type { Approval } from '../../src/contract/approval.ts'
import { errorBodyOf } from './api.ts'
import { AccountDialog } from './components/account.tsx'
import { Icon, type IconName } from './components/icon.tsx'
import { Heading } from './components/page.tsx'
import { Empty, Failure } from './components/states.tsx'
import { Text } from './components/text.tsx'
import { type Paged, usePages } from './loading.ts'
import logo from './logo.svg'
import { ActivityPage } from './pages/activity.tsx'
import { ApprovalsPage } from './pages/approvals.tsx'
import { CallPage } from './pages/call.tsx'
import { KeysPage } from './pages/keys.tsx'
import { RecordPage } from './pages/record.tsx'
import { RunPage } from './pages/run.tsx'
import { RunsPage } from './pages/runs.tsx'
import { ToolsPage } from './pages/tools.tsx'
import type { Place } from './router.ts'
import { useSession } from './session.ts'

const SECTIONS: readonly { name: string; icon: IconName; paths: readonly string[] }[] = [
  { name: 'Approvals', icon: 'inbox', paths: ['approvals', ''] },
  { name: 'Activity', icon: 'activity', paths: ['activity', 'calls', 'records'] },
  { name: 'Runs', icon: 'runs', paths: ['runs'] },
  { name: 'Tools', icon: 'tools', paths: ['tools', 'objects'] },
  { name: 'Keys', icon: 'key', paths: ['keys'] },
]

export function Shell({ place }: { readonly place: Place }) {
  const { api, me } = useSession()
  const [accountOpen, setAccountOpen] = useState(false)
  const main = useRef<HTMLElement>(null)
  const pending = usePages<Approval>(
    'pending',
    (cursor) => api.get('/approvals', { status: 'pending', brief: 'true', cursor }),
    { live: true },
  )
  const waiting = pending.data?.filter((entry) => !entry.cannotDecide).length ?? 0
  const count = waiting > 0 && `${waiting}${pending.more ? '+' : ''}`
  const section = SECTIONS.find(({ paths }) => paths.includes(place.parts[0] ?? ''))
  const path = place.parts.join('/')

  useEffect(() => {
    document.title = `${count ? `(${count}) ` : ''}${section?.name ?? 'Not found'} · toolweave`
  }, [count, section])
  // As after a page load, reading and tabbing start from the top of what is new.
  useEffect(() => {
    scrollTo(0, 0)
    ;(main.current?.querySelector<HTMLElement>('.detail') ?? main.current)?.focus({ preventScroll: true })
  }, [path])

  return (
    <div class="shell">
      <header class="masthead">
        <a class="brand" href="#/approvals">
          <img src={logo} alt="" width="26" height="26" />
          toolweave
        </a>
        <nav class="sections" aria-label="Sections">
          {SECTIONS.map((item) => (
            <a
              key={item.name}
              href={`#/${item.paths[0]}`}
              aria-current={item === section ? 'page' : undefined}
            >
              <Icon name={item.icon} />
              {item.name}
              {item === SECTIONS[0] && count && (
                <span class="count">
                  {count}
                  <span class="sr-only"> waiting</span>
                </span>
              )}
            </a>
          ))}
        </nav>
        <button type="button" class="button quiet account" onClick={() => setAccountOpen(true)}>
          <Icon name="person" />
          <span class="sr-only">Account: </span>
          <Text>{me.subject.id}</Text>
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        <CurrentPage key={section?.name} place={place} pending={pending} />
      </main>
      {accountOpen && <AccountDialog onClose={() => setAccountOpen(false)} />}
    </div>
  )
}

function CurrentPage({
  place: { parts, query },
  pending,
}: {
  readonly place: Place
  readonly pending: Paged<Approval>
}) {
  const [fault, retry] = useErrorBoundary()
  // Half a page could pass for the whole of a request.
  if (fault)
    return <Failure error={{ ...errorBodyOf(fault), hint: 'This page could not be drawn.' }} retry={retry} />
  const [page, name, id] = parts
  if (page === '' || page === 'approvals')
    return <ApprovalsPage approvalKey={name} show={query.show} pending={pending} />
  if (page === 'activity') return <ActivityPage query={query} />
  if (page === 'calls' && name) return <CallPage key={name} callId={name} />
  if (page === 'records' && name && id !== undefined)
    return <RecordPage object={name} id={id} at={query.at} />
  if (page === 'runs') return name ? <RunPage key={name} runId={name} /> : <RunsPage />
  if (page === 'tools' || page === 'objects') return <ToolsPage kind={page} name={name} identity={query.as} />
  if (page === 'keys') return <KeysPage />
  return (
    <div class="page">
      <Heading title="Not found" />
      <Empty icon="info" title="There is no such page">
        Check the link, or go to <a href="#/approvals">the approvals</a>.
      </Empty>
    </div>
  )
}
