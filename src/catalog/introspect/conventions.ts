import type { Queryable } from '../../db/database.ts'
import { labelOf, type PhysicalColumn, type PhysicalTable, type TableName } from '../physical/model.ts'
import { snakeCase } from './names.ts'

const SECRET_WORDS = [
  '(?:pass|[a-z]*pass(?:word|wd|phrase|code))s?(?:hash|salt)?\\d?',
  'pwd?(?:hash)?',
  '[a-z]*(?:secret|token)s?(?:hash)?',
  'credentials?',
  'salt',
  't?otp',
  '(?:api|access|private|secret|signing|encryption|session|auth|license|activation|hashed|master|stream)_?keys?',
  '(?:recovery|backup|reset|verification|security|auth|authorization)_codes?',
  '(?:key|pin)_(?:hash|digest|auth)',
  'security_(?:stamp|answer)',
  'encrypted',
  'ssn|social_security',
  'cv[vc]2?|card_?number',
]
const SECRET = new RegExp(`(?:^|_)(?:${SECRET_WORDS.join('|')})(?:_|$)`)
/** Columns that only describe a secret, such as `token_type` and `password_changed_at`. */
const DESCRIBES_SECRET =
  /_(?:id|type|kind|name|status|count|at|on|ttl|expiry|lifetime|policy|algorithm|symbol|rate)$/
/** In a table with such a name, a column named just `key` is a secret, as in Django's `authtoken_token`. */
const TABLE_OF_SECRETS = /(?:^|_)(?:token|secret|credential|(?:api|access)_?key)s?$/
const GENERIC_NAME = /^(?:key|value|hash|digest)$/
const SECRET_KINDS = new Set(['string', 'binary', 'uuid', 'json', 'array', 'other'])

export function looksSecret(table: TableName, { name, type }: PhysicalColumn): boolean {
  const words = snakeCase(name)
  const isSensitiveNumber = /(?:^|_)(?:ssn|cv[vc]2?|card_?number)$/.test(words)
  if (!SECRET_KINDS.has(type.kind) && !isSensitiveNumber) return false
  return GENERIC_NAME.test(words)
    ? TABLE_OF_SECRETS.test(snakeCase(table.name))
    : SECRET.test(words) && !DESCRIBES_SECRET.test(words)
}

/** Bits of `pg_trigger.tgtype`. */
const FIRES_ON = { create: 4, update: 16 }

interface TriggerRow {
  readonly label: string
  readonly events: string
  readonly source: string
}

const TRIGGERS = `
  SELECT n.nspname || '.' || c.relname AS label, t.tgtype AS events, p.prosrc || ' ' || encode(t.tgargs, 'escape') AS source
  FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
  JOIN pg_class c ON c.oid = coalesce(pg_partition_root(t.tgrelid), t.tgrelid) JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE NOT t.tgisinternal AND t.tgenabled <> 'D'`

export type StampFinder = (table: PhysicalTable, column: PhysicalColumn) => 'create' | 'update' | undefined

/** Finds the `created_at` and `updated_at` columns that the application, and not the database, has been setting. */
export async function stampFinder(db: Queryable): Promise<StampFinder> {
  const triggers = Map.groupBy(
    await db.query<TriggerRow>(TRIGGERS, [], { unprepared: true }),
    (row) => row.label,
  )
  return (table, column) => {
    const stamp = stampByName(snakeCase(column.name))
    if (!stamp || !column.type.kind.startsWith('timestamp') || column.generatedSql) return undefined
    if (stamp === 'create' && column.defaultSql) return undefined
    const setByTrigger = triggers
      .get(labelOf(table))
      ?.some(
        ({ events, source }) =>
          Number(events) & FIRES_ON[stamp] && source.toLowerCase().includes(column.name.toLowerCase()),
      )
    return setByTrigger ? undefined : stamp
  }
}

function stampByName(name: string): 'create' | 'update' | undefined {
  if (/^(?:created|inserted)_?(?:at|on)$/.test(name)) return 'create'
  return /^(?:updated|modified)_?(?:at|on)$/.test(name) ? 'update' : undefined
}
