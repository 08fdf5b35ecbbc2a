import type { Approval, ApprovalStatus } from '../../../src/contract/approval.ts'
import type { AuditEvent } from '../../../src/contract/audit.ts'
import type { Outcome } from '../../../src/contract/audit-api.ts'
import { metaOf } from '../events.ts'
import { Badge, type Tone } from './badge.tsx'
import { Text } from './text.tsx'

export const OUTCOMES: Readonly<Record<Outcome, { readonly label: string; readonly tone: Tone }>> = {
  allowed: { label: 'Allowed', tone: 'good' },
  held: { label: 'Held', tone: 'warn' },
  denied: { label: 'Denied', tone: 'bad' },
  failed: { label: 'Failed', tone: 'plain' },
}

const STATUSES: Readonly<Record<ApprovalStatus, { readonly label: string; readonly tone: Tone }>> = {
  pending: { label: 'Waiting', tone: 'warn' },
  approved: { label: 'Approved', tone: 'good' },
  executed: { label: 'Ran', tone: 'good' },
  rejected: { label: 'Rejected', tone: 'bad' },
  failed: { label: 'Failed', tone: 'bad' },
  expired: { label: 'Expired', tone: 'plain' },
}

export function CallBadges({ event }: { readonly event: AuditEvent }) {
  const { outcome, dryRun, undoneBy, repeatOf, count } = metaOf(event)
  return (
    <span class="badges">
      {count !== undefined && <Badge>{count.toLocaleString('en')} times</Badge>}
      {dryRun && <Badge>Dry run</Badge>}
      {repeatOf && <Badge>Repeat</Badge>}
      {undoneBy && <Badge tone="accent">Undone</Badge>}
      {outcome && <Badge tone={OUTCOMES[outcome].tone}>{OUTCOMES[outcome].label}</Badge>}
    </span>
  )
}

interface ApprovalBadgesProps {
  readonly entry: Approval
  /** False in a list where every entry is waiting. */
  readonly markWaiting?: boolean
}

export function ApprovalBadges({
  entry: { status, stale, alreadyRan },
  markWaiting = true,
}: ApprovalBadgesProps) {
  return (
    <span class="badges">
      {status === 'pending' && stale && <Badge tone="bad">Stale</Badge>}
      {status === 'pending' && alreadyRan && <Badge tone="bad">Already ran</Badge>}
      {(markWaiting || status !== 'pending') && (
        <Badge tone={STATUSES[status].tone}>{STATUSES[status].label}</Badge>
      )}
    </span>
  )
}

/** "agent for alice", or one name where the actor acts for itself. */
export function Who({ actor, subject }: { readonly actor: string; readonly subject: string | null }) {
  return (
    <span>
      <Text>{actor}</Text>
      {subject !== null && subject !== actor && (
        <>
          {' for '}
          <Text>{subject}</Text>
        </>
      )}
    </span>
  )
}
