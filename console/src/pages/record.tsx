import type { AuditEvent } from '../../../src/contract/audit.ts'
import type { Row } from '../../../src/contract/data.ts'
import { path, queryString } from '../api.ts'
import { Badge, OPERATION_TONES } from '../components/badge.tsx'
import { Diff } from '../components/changes.tsx'
import { Who } from '../components/outcome.tsx'
import { Heading, Labelled, Section } from '../components/page.tsx'
import { Await, Empty, PagedList } from '../components/states.tsx'
import { Text } from '../components/text.tsx'
import { Fields } from '../components/value.tsx'
import { isRowEvent, toChange } from '../events.ts'
import { fromLocalInput, fullTime, readForm, TIME_INPUT, toLocalInput } from '../format.ts'
import { useLoad, usePages } from '../loading.ts'
import { useSession } from '../session.ts'

interface RecordProps {
  readonly object: string
  readonly id: string
  readonly at: string | undefined
}

/** A record's history, beside its state at a chosen time. */
export function RecordPage({ object, id, at }: RecordProps) {
  const { api } = useSession()
  const record = { object, objectId: id }
  const history = usePages<AuditEvent>(record, (cursor) => api.get('/audit/history', { ...record, cursor }))
  const state = useLoad([record, at], () => api.get<{ row: Row | null }>('/audit/as-of', { ...record, at }))
  const hrefAt = (time: string | undefined) => path`#/records/${object}/${id}` + queryString({ at: time })

  return (
    <div class="page">
      <Heading back={{ href: '#/activity', label: 'Activity' }} title={<Text>{`${object} ${id}`}</Text>} />
      <div class="columns">
        <Section title={at ? `State on ${fullTime(at)}` : 'State now'}>
          <form
            key={at}
            class="inline-form"
            onSubmit={(event) => location.assign(hrefAt(fromLocalInput(readForm(event).at)))}
          >
            <Labelled label="Go to a time">
              <input name="at" {...TIME_INPUT} step={1} defaultValue={toLocalInput(at)} required />
            </Labelled>
            <button type="submit" class="button">
              Show
            </button>
            {at && (
              <a class="button quiet" href={hrefAt(undefined)}>
                Now
              </a>
            )}
          </form>
          <Await loaded={state}>
            {({ row }) => (
              <div class="card">
                <Fields
                  values={row ?? {}}
                  empty="The record did not exist at this time, or you may not read it."
                />
              </div>
            )}
          </Await>
        </Section>
        <Section title="History">
          <PagedList
            pages={history}
            class="stack"
            empty={
              <Empty icon="activity" title="No recorded changes">
                Changes appear here when they are made through toolweave.
              </Empty>
            }
          >
            {(event) =>
              isRowEvent(event) && (
                <li key={event.id} class="card change" aria-current={event.ts === at ? 'true' : undefined}>
                  <header>
                    <Badge tone={OPERATION_TONES[event.action]}>{event.action}</Badge>
                    <strong>
                      <Who actor={event.actorId} subject={event.subjectId} />
                    </strong>
                    <span class="muted small">{fullTime(event.ts)}</span>
                  </header>
                  <Diff change={toChange(event)} />
                  <footer class="small">
                    <a href={hrefAt(event.ts)} onClick={() => scrollTo(0, 0)}>
                      State after this
                    </a>
                    <a href={path`#/calls/${event.callId}`}>Open the call</a>
                  </footer>
                </li>
              )
            }
          </PagedList>
        </Section>
      </div>
    </div>
  )
}
