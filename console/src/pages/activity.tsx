import { useMemo } from 'preact/hooks'
import type { AuditEvent } from '../../../src/contract/audit.ts'
import type { AuditStats, SealStatus } from '../../../src/contract/audit-api.ts'
import { path } from '../api.ts'
import { Badge, OPERATION_TONES } from '../components/badge.tsx'
import { Chart } from '../components/chart.tsx'
import { Icon } from '../components/icon.tsx'
import { CallBadges, Who } from '../components/outcome.tsx'
import { Ago, Heading, Tabs } from '../components/page.tsx'
import { Await, Empty, Notice, PagedList } from '../components/states.tsx'
import { Text } from '../components/text.tsx'
import { UndoButton } from '../components/undo.tsx'
import { actorOf, isRowEvent, metaOf, nameOf } from '../events.ts'
import { gistOf } from '../format.ts'
import { useLoad, usePages } from '../loading.ts'
import type { Place } from '../router.ts'
import { useSession } from '../session.ts'
import { ActivityFilters, activityHref } from './activity-filters.tsx'

const RANGE_HOURS: Readonly<Record<string, number>> = { Hour: 1, Day: 24, Week: 7 * 24, Month: 30 * 24 }

export function ActivityPage({ query }: { readonly query: Place['query'] }) {
  const { api, me } = useSession()
  const { actor, subject, tool, object, outcome, to } = query
  const range = query.from || to ? undefined : (query.range ?? 'Day')
  const hours = range && RANGE_HOURS[range]
  const from = useMemo(
    () => (hours ? new Date(Date.now() - hours * 3_600_000).toISOString() : query.from),
    [hours, query.from],
  )
  const charted = { actor, subject, tool, from, to }
  const { show = 'call' } = query
  const listed = { ...charted, object, outcome, kind: show === 'all' ? undefined : show }
  const stats = useLoad(charted, () => api.get<AuditStats>('/audit/stats', charted))
  const events = usePages<AuditEvent>(listed, (cursor) => api.get('/audit', { ...listed, cursor }))
  const tabs = Object.keys(RANGE_HOURS).map((name) => ({
    name,
    href: activityHref({ ...query, range: name, from: undefined, to: undefined }),
    current: name === range,
  }))

  return (
    <div class="page">
      <Heading title="Activity">
        <Tabs label="Time range" tabs={tabs} />
      </Heading>
      {!me.features.audit && (
        <Notice tone="warn" title="The audit is off">
          New calls are not recorded. Set subsystems.audit.enabled to true in the config.
        </Notice>
      )}
      <section class="card overview" aria-label="Calls by outcome">
        <Await loaded={stats}>
          {(data) => <Chart stats={data} hrefOf={(chosen) => activityHref({ ...query, outcome: chosen })} />}
        </Await>
        <Seal />
      </section>
      <ActivityFilters query={query} />
      {actor && from && Boolean(events.data?.length) && !(subject || tool || object || outcome) && (
        <div class="actions">
          <UndoButton
            label="Undo this actor’s changes…"
            target={() => ({ actor, from, to: to ?? new Date().toISOString() })}
          />
        </div>
      )}
      <PagedList
        pages={events}
        empty={
          <Empty icon="activity" title={show === 'call' ? 'No calls match' : 'No events match'}>
            {object &&
              show === 'call' &&
              'Only calls to built-in tools name an object: show changed rows to find the rest. '}
            {(tool || outcome) && show === 'row' && 'Only calls have a tool and an outcome. '}
            Try a longer time or fewer filters. Unless your role reads the whole audit, you see only your own
            calls.
          </Empty>
        }
      >
        {(event) => <EventRow key={event.id} event={event} />}
      </PagedList>
    </div>
  )
}

function EventRow({ event }: { readonly event: AuditEvent }) {
  const row = isRowEvent(event)
  const gist = gistOf(
    row ? Object.keys(event.changes ?? {}) : (metaOf(event).args ?? [event.errorCode ?? '']),
  )
  return (
    <li>
      <a class="row event" href={path`#/calls/${event.callId}`}>
        <strong class="clip">
          <Text>{row ? `${event.object} ${event.objectId ?? ''}`.trim() : nameOf(event)}</Text>
        </strong>
        <span class="clip code muted">
          <Text>{gist}</Text>
        </span>
        <span class="clip muted small">
          <Who actor={actorOf(event)} subject={event.subjectId} />
        </span>
        {row ? (
          <span class="badges">
            <Badge tone={OPERATION_TONES[event.action]}>{event.action}</Badge>
          </span>
        ) : (
          <CallBadges event={event} />
        )}
        <span class="muted small">
          <Ago time={event.ts} />
        </span>
      </a>
    </li>
  )
}

function Seal() {
  const { api } = useSession()
  const { data, error } = useLoad('seal', () => api.get<SealStatus>('/audit/seal'))
  return (
    <p class="seal muted small">
      <Icon name="seal" />
      <span>
        {error && `The seal status is not available. ${error.message}`}
        {data &&
          (data.sealedAt ? (
            <>
              Last sealed <Ago time={data.sealedAt} />.{' '}
            </>
          ) : (
            'Nothing is sealed yet. '
          ))}
        {data?.sealedAt && data.unsealedSince && 'Newer events wait for the next seal.'}
        {data?.sealedAt && !data.unsealedSince && 'Every event is in the hash chain.'}
      </span>
    </p>
  )
}
