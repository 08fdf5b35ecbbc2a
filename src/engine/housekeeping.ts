import type { Database } from '../db/database.ts'

const KEPT = "interval '30 days'"

/** Forgets old idempotency keys and approval entries, a bounded number at a time. The audit keeps their story. */
export async function forgetOldRequests(db: Database): Promise<void> {
  const forget = (table: string, key: string, time: string) =>
    db.query(`DELETE FROM ${table} WHERE ${key} IN (
      SELECT ${key} FROM ${table} WHERE ${time} < now() - ${KEPT} LIMIT 50000 FOR UPDATE SKIP LOCKED)`)
  await forget(db.table('idempotency'), 'key_hash', 'created_at')
  await forget(db.table('approvals'), 'approval_key', 'expires_at')
}
