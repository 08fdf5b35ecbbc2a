import { useState } from 'preact/hooks'
import type { Approval, ApprovalRule } from '../../../src/contract/approval.ts'
import { path } from '../api.ts'
import { Preview } from '../components/changes.tsx'
import { Dialog } from '../components/dialog.tsx'
import { Icon } from '../components/icon.tsx'
import { ApprovalBadges } from '../components/outcome.tsx'
import { Ago, Heading, Labelled, Section } from '../components/page.tsx'
import { Await, Failure, Notice } from '../components/states.tsx'
import { LongText, Text } from '../components/text.tsx'
import { Facts, Fields } from '../components/value.tsx'
import { plural, readForm } from '../format.ts'
import { useAction, useLoad } from '../loading.ts'
import { useSession } from '../session.ts'

interface DetailProps {
  readonly approvalKey: string
  readonly back: string
  readonly onDecided: () => void
}

export function ApprovalDetail({ approvalKey, back, onDecided }: DetailProps) {
  const { api } = useSession()
  const loaded = useLoad(approvalKey, () => api.get<Approval>(path`/approvals/${approvalKey}`), {
    live: true,
  })
  const refresh = () => {
    loaded.reload()
    onDecided()
  }
  return (
    <div class="detail" tabIndex={-1}>
      <Heading
        back={{ href: back, label: 'Approvals' }}
        title={<Text>{loaded.data?.tool ?? 'Approval request'}</Text>}
        badges={loaded.data && <ApprovalBadges entry={loaded.data} />}
      />
      <Await loaded={loaded}>
        {(entry) => (
          <>
            <Standing entry={entry} />
            <Request entry={entry} />
            <Section
              title={entry.status === 'pending' ? 'What will change' : 'The changes that were asked for'}
            >
              {entry.preview ? (
                <Preview effects={{ ...entry, changes: entry.preview }} />
              ) : (
                <Notice tone="warn" title="There is no preview">
                  This tool has effects that cannot be rehearsed. An approval covers these exact arguments,
                  once.
                </Notice>
              )}
            </Section>
            <Section title="Arguments">
              <div class="card">
                <Fields values={entry.args} empty={entry.cannotDecide && 'None that you may read.'} />
              </div>
            </Section>
            <Decision entry={entry} refresh={refresh} />
          </>
        )}
      </Await>
    </div>
  )
}

function Request({ entry }: { readonly entry: Approval }) {
  const { actor, subject, rules, runId, status } = entry
  return (
    <div class="card request">
      {rules.map((rule, index) => (
        <Rule key={index} rule={rule} />
      ))}
      <Facts
        facts={{
          'Asked by': (
            <Text>{actor.label && actor.label !== actor.id ? `${actor.label} (${actor.id})` : actor.id}</Text>
          ),
          For: <Text>{`${subject.id} (${subject.roles.join(', ') || 'no roles'})`}</Text>,
          Asked: (
            <a href={path`#/calls/${entry.callId}`}>
              <Ago time={entry.requestedAt} />
            </a>
          ),
          Expires: (status === 'pending' || status === 'approved') && <Ago time={entry.expiresAt} />,
          Run: runId && (
            <a href={path`#/runs/${runId}`}>
              <Text>{runId}</Text>
            </a>
          ),
        }}
      />
    </div>
  )
}

function Rule({
  rule: { policy, label, reason, approverRoles = [], approverIds = [] },
}: {
  readonly rule: ApprovalRule
}) {
  const approvers = [...approverRoles, ...approverIds]
  return (
    <div class="rule">
      <strong>
        <LongText>{reason ?? 'This call needs approval.'}</LongText>
      </strong>
      <span class="muted small">
        Rule <Text>{label ? `${policy} (${label})` : policy}</Text>
        {approvers.length > 0 && (
          <>
            {' · decided by '}
            <Text>{approvers.join(', ')}</Text>
          </>
        )}
      </span>
    </div>
  )
}

/** Whatever about an entry's past should change a decision, or explains why none is needed. */
function Standing({ entry }: { readonly entry: Approval }) {
  const { status, stale, staleFields, alreadyRan, decidedBy = '', decidedAt, decisionReason } = entry
  const decided = (verb: string) => (
    <>
      {verb} by <Text>{decidedBy}</Text> {decidedAt && <Ago time={decidedAt} />}
    </>
  )
  const reason = decisionReason && (
    <p>
      <LongText>{decisionReason}</LongText>
    </p>
  )
  const ranLink = alreadyRan && <a href={path`#/calls/${alreadyRan.callId}`}>See what ran</a>
  if (status === 'approved')
    return (
      <Notice tone="good" title={decided('Approved')}>
        It will run once, when the caller repeats the call.{reason}
      </Notice>
    )
  if (status === 'executed' && !decidedAt)
    return (
      <Notice tone="plain" title="This needed no decision in the end">
        The call was sent again when no policy held it any more, and has run. {ranLink}
      </Notice>
    )
  if (status === 'executed')
    return (
      <Notice tone="good" title={decided('Approved')}>
        The call has run. {ranLink}
        {reason}
      </Notice>
    )
  if (status === 'failed')
    return (
      <Notice tone="bad" title={decided('Approved')}>
        The call failed, and the approval is spent.{' '}
        {alreadyRan && decidedAt && alreadyRan.at >= decidedAt && ranLink}
      </Notice>
    )
  if (status === 'rejected')
    return (
      <Notice tone="plain" title={decided('Rejected')}>
        {reason}
      </Notice>
    )
  if (status === 'expired') {
    return (
      <Notice
        tone="plain"
        title={
          <>
            This request expired <Ago time={entry.expiresAt} />
          </>
        }
      >
        It did not run. If it is still wanted, the caller must ask again.
      </Notice>
    )
  }
  return (
    <>
      {stale && (
        <Notice tone="warn" title="The earlier preview went stale">
          The call would no longer have done what was approved, so nothing ran. Below is what it would do now
          (revision {entry.revision}).{staleFields && ` These fields differ: ${staleFields.join(', ')}.`}
        </Notice>
      )}
      {alreadyRan && (
        <Notice tone="warn" title="An identical call already ran">
          It ran {alreadyRan.count > 1 && `${plural(alreadyRan.count, 'time')}, most recently `}
          <Ago time={alreadyRan.at} />. Approving will run it again. {ranLink}
        </Notice>
      )}
    </>
  )
}

function Decision({ entry, refresh }: { readonly entry: Approval; readonly refresh: () => void }) {
  const { api } = useSession()
  const { busy, error, run } = useAction()
  const [rejecting, setRejecting] = useState(false)
  // The page is live, so the entry can change under a finger that is already on its way to the button.
  const [seenRevision, setSeenRevision] = useState(entry.revision)

  function decide(verb: 'approve' | 'reject', reason?: string) {
    const body = { revision: seenRevision, reason }
    setRejecting(false)
    run(() =>
      api
        .send('POST', path`/approvals/${entry.approvalKey}/${verb}`, { body })
        .finally(refresh)
        .finally(() => scrollTo(0, 0)),
    )
  }

  if (entry.status !== 'pending') return <Failure error={error} />
  if (entry.cannotDecide) {
    return (
      <div class="decision">
        <Notice tone="plain" title="You cannot decide this request">
          <Text>{entry.cannotDecide}</Text>
        </Notice>
      </div>
    )
  }
  if (entry.revision !== seenRevision) {
    const review = () => {
      setSeenRevision(entry.revision)
      scrollTo(0, 0)
    }
    return (
      <div class="decision">
        <Notice tone="warn" title="This request changed while you had it open">
          <button type="button" class="link" onClick={review}>
            Review revision {entry.revision}
          </button>
        </Notice>
      </div>
    )
  }
  return (
    <div class="decision">
      <Failure error={error} />
      <div class="actions">
        <span class="muted small">
          {entry.runsOnApproval
            ? 'It runs as soon as you approve.'
            : 'An approval is good for one run of exactly this.'}
        </span>
        <button type="button" class="button" onClick={() => setRejecting(true)}>
          Reject…
        </button>
        <button type="button" class="button primary" aria-busy={busy} onClick={() => decide('approve')}>
          <Icon name="check" />
          Approve
        </button>
      </div>
      {rejecting && (
        <Dialog title="Reject this request" onClose={() => setRejecting(false)}>
          <form class="stack" onSubmit={(event) => decide('reject', readForm(event).reason)}>
            <Labelled label="Reason" hint="The caller is told this, so say what it should do instead.">
              <textarea name="reason" rows={3} required autoFocus />
            </Labelled>
            <div class="actions">
              <button type="submit" class="button danger">
                Reject
              </button>
            </div>
          </form>
        </Dialog>
      )}
    </div>
  )
}
