import type { AuditEvent } from '../../../src/contract/audit.ts'
import type { RecordedVerdict } from '../../../src/contract/tool.ts'
import { path } from '../api.ts'
import { Badge, type Tone } from '../components/badge.tsx'
import { Changes } from '../components/changes.tsx'
import { CallBadges } from '../components/outcome.tsx'
import { Heading, Section } from '../components/page.tsx'
import { Await, Empty, Notice } from '../components/states.tsx'
import { LongText, Text } from '../components/text.tsx'
import { UndoButton } from '../components/undo.tsx'
import { Facts, Fields } from '../components/value.tsx'
import { actorOf, changesOf, endingOf, isRowEvent, metaOf, nameOf, toolOf } from '../events.ts'
import { fullTime } from '../format.ts'
import { readPages, useLoad } from '../loading.ts'
import { useSession } from '../session.ts'
import { activityHref } from './activity-filters.tsx'

const VERDICT_TONES: Readonly<Record<RecordedVerdict['verdict'], Tone>> = {
  allow: 'good',
  mask: 'accent',
  hold: 'warn',
  deny: 'bad',
}

export function CallPage({ callId }: { readonly callId: string }) {
  const { api, me } = useSession()
  const loaded = useLoad(callId, () =>
    readPages<AuditEvent>(
      (cursor) => api.get('/audit', { callId, cursor, limit: me.maxPageRows }),
      Number.POSITIVE_INFINITY,
    ),
  )
  const events = loaded.data?.rows ?? []
  const others = events.filter((event) => !isRowEvent(event))
  const call = others.find(toolOf) ?? others.at(-1) ?? events[0]
  const changes = changesOf(events)
  const { args, argsWithheld, verdicts = [], notes, undoneBy, redacted } = call ? metaOf(call) : {}
  const later = others.filter((event) => event !== call).toReversed()

  return (
    <div class="page narrow">
      <Heading
        back={{ href: '#/activity', label: 'Activity' }}
        title={<Text>{call ? nameOf(call) : 'Call'}</Text>}
        badges={call && <CallBadges event={call} />}
      >
        {changes.length > 0 && !undoneBy && <UndoButton label="Undo…" target={() => ({ callId })} />}
      </Heading>
      <Await loaded={loaded}>
        {() =>
          call ? (
            <>
              {undoneBy && (
                <Notice tone="accent" title="This call was undone">
                  <a href={path`#/calls/${undoneBy}`}>See the undo</a>
                </Notice>
              )}
              {redacted && <Notice tone="plain" title="Values in this call were erased on request" />}
              <div class="card">
                <CallFacts call={call} />
              </div>
              {verdicts.length > 0 && (
                <Section title="Policies">
                  <ul class="card list">
                    {verdicts.map(({ policy, verdict, reason }, index) => (
                      <li class="row" key={index}>
                        <span class="line">
                          <strong>
                            <Text>{policy}</Text>
                          </strong>
                          <Badge tone={VERDICT_TONES[verdict]}>{verdict}</Badge>
                        </span>
                        <span>{reason && <LongText>{reason}</LongText>}</span>
                      </li>
                    ))}
                  </ul>
                </Section>
              )}
              <Section title="Row changes">
                {changes.length > 0 && !me.features.replay && (
                  <Notice tone="plain" title="Replay is off">
                    Earlier values are not recorded, so calls cannot be undone. Set subsystems.audit.replay to
                    true in the config.
                  </Notice>
                )}
                {changes.length > 0 ? (
                  <Changes changes={changes} />
                ) : (
                  <p class="muted">It changed no rows that you may read.</p>
                )}
              </Section>
              {Object.entries({ Arguments: args, Notes: notes }).map(
                ([title, values]) =>
                  values && (
                    <Section key={title} title={title}>
                      <div class="card">
                        <Fields values={values} />
                      </div>
                    </Section>
                  ),
              )}
              {argsWithheld && (
                <Notice
                  tone="plain"
                  title="Its arguments may hold data that you may not read, and are not shown"
                />
              )}
              {later.length > 0 && (
                <Section title="Afterwards">
                  {later.map((event) => (
                    <div class="card" key={event.id}>
                      <Fields
                        values={{
                          event: event.action,
                          result: endingOf(event),
                          at: fullTime(event.ts),
                          by: event.actorId,
                          ...event.meta,
                        }}
                      />
                    </div>
                  ))}
                </Section>
              )}
            </>
          ) : (
            <Empty icon="activity" title="No such call">
              It may have been pruned, or it may be one that you are not allowed to read.
            </Empty>
          )
        }
      </Await>
    </div>
  )
}

function CallFacts({ call }: { readonly call: AuditEvent }) {
  const { approvalKey, approvedBy, clientId, jobs } = metaOf(call)
  const link = (href: string, text: string) => (
    <a href={href}>
      <Text>{text}</Text>
    </a>
  )
  const text = (value: string | null | undefined) => value && <Text>{value}</Text>
  return (
    <Facts
      facts={{
        Actor: link(activityHref({ actor: call.actorId }), actorOf(call)),
        For: call.subjectId && link(activityHref({ subject: call.subjectId }), call.subjectId),
        When: fullTime(call.ts),
        Action: text(call.action),
        Error: text(call.errorCode),
        Approval:
          approvalKey &&
          link(
            path`#/approvals/${approvalKey}`,
            approvedBy ? `Approved by ${approvedBy}` : 'Open the request',
          ),
        Run: call.runId && link(path`#/runs/${call.runId}`, call.runId),
        'OAuth client': text(clientId),
        Jobs: text(jobs?.join(', ')),
      }}
    />
  )
}
