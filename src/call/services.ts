import type { FloodCounter } from '../audit/floods.ts'
import type { AuditPage, AuditQuery } from '../contract/audit.ts'
import type { Principal } from '../contract/identity.ts'
import type { Log } from '../contract/log.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { Queryable } from '../db/database.ts'
import type { ApprovalGate } from '../approvals/gate.ts'
import type { IdempotencyStore } from '../limits/idempotency.ts'
import type { Omissions } from '../visibility/omitted.ts'
import type { PolicySet } from '../policies/policy-set.ts'
import type { RateLimiter } from '../limits/rate-limit.ts'
import type { Outbox } from '../jobs/outbox.ts'

/** All that a call uses. It keeps the set that it started with, even if the catalog is reloaded meanwhile. */
export interface Services {
  readonly runtime: DataRuntime
  readonly policies: PolicySet
  readonly gate: ApprovalGate
  readonly idempotency: IdempotencyStore
  readonly omissions: Omissions
  readonly limiter: RateLimiter
  readonly outbox: Outbox
  readonly floods: FloodCounter
  readonly log: Log
  queryAudit(query: AuditQuery | undefined, subject: Principal, db: Queryable): Promise<AuditPage>
}
