import type { Database, Queryable, Text } from '../db/database.ts'
import { classify, TYPED_COLUMNS, type TypedColumns } from './classify.ts'
import { parseObject } from './stored-event.ts'

// A seal's digest does not include the typed columns, so that seals made before they existed still verify.
// Instead `verify` computes them again from the sealed fields. A redaction keeps every field that this needs.

const EVENTS_PER_READ = 1_000

type StoredColumns = Readonly<Record<keyof TypedColumns | 'errorCode' | 'meta', Text>> & {
  readonly id: string
  readonly action: string
}

/** The first event in a range of ids whose typed columns are not what its sealed fields imply. */
export async function firstMisclassified(
  db: Database,
  tx: Queryable,
  afterId: bigint,
  lastId: bigint,
): Promise<bigint | undefined> {
  const columns = TYPED_COLUMNS.map((name) => `${name}::text`).join(', ')
  let pastId = String(afterId)
  for (;;) {
    const events = await tx.query<StoredColumns>(
      `SELECT id, action, error_code AS "errorCode", meta, ${columns} FROM ${db.table('audit')}
       WHERE id > $1 AND id <= $2 ORDER BY id LIMIT ${EVENTS_PER_READ}`,
      [pastId, String(lastId)],
      { unprepared: true },
    )
    const wrong = events.find(isMisclassified)
    if (wrong) return BigInt(wrong.id)
    if (events.length < EVENTS_PER_READ) return undefined
    pastId = events.at(-1)!.id
  }
}

function isMisclassified(stored: StoredColumns): boolean {
  const { action, errorCode, meta } = stored
  const kind = meta?.startsWith('{"tool"') ? 'call' : undefined
  const expected = classify({ kind, action, errorCode, meta: parseObject(meta) })
  return TYPED_COLUMNS.some(
    (name) => stored[name] !== (expected[name] === undefined ? null : `${expected[name]}`),
  )
}
