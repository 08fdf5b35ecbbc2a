import { hash, randomBytes, randomUUID } from 'node:crypto'
import type { EventOrigin, NewEvent } from '../audit/event.ts'
import type { ApiKey, ApiKeyQuery, ApiKeyRequest, ApiKeys, IssuedApiKey } from '../contract/api-keys.ts'
import type { Page } from '../contract/data.ts'
import { EngineError, invalidRequest } from '../contract/errors.ts'
import type { MaybePromise } from '../contract/json.ts'
import { DEFAULT_LIMITS } from '../contract/limits.ts'
import type { Database, Queryable } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import { type Holder, holderOf } from './callers.ts'
import { createKeyCache } from './key-cache.ts'
import { checkKeyRequest } from './key-request.ts'
import { toPrincipal } from './principals.ts'

const PREFIX = 'twk_'
const ISSUED_KEY = /^twk_[\w-]{43}$/
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i
const ACTIVE = 'revoked_at IS NULL AND (expires_at IS NULL OR expires_at > clock_timestamp())'
const iso = (column: string) => `to_char(${column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`
const KEY_AS_JSON = `json_build_object('id', id, 'name', name, 'principal', principal,
  'status', CASE WHEN ${ACTIVE} THEN 'active' WHEN revoked_at IS NULL THEN 'expired' ELSE 'revoked' END,
  'createdBy', created_by, 'createdAt', ${iso('created_at')}, 'expiresAt', ${iso('expires_at')},
  'revokedAt', ${iso('revoked_at')}) AS key`

/** Who manages keys, and in which transaction. Someone in a tenant reaches only that tenant's keys. */
export interface KeyManager {
  readonly tx: Queryable
  readonly origin: EventOrigin
}

interface ManagedKeys {
  issue(request: ApiKeyRequest): Promise<IssuedApiKey>
  list(query: ApiKeyQuery): Promise<Page<ApiKey>>
  revoke(id: string): Promise<ApiKey>
}

export interface KeyStore {
  readonly keys: ApiKeys & { within(manager: KeyManager): ManagedKeys }
  findBySecret(secret: string): MaybePromise<Holder | undefined>
  findById(id: string): Promise<Holder | undefined>
  close(): Promise<void>
}

export interface KeyStoreOptions {
  readonly db: Database
  readonly audit: { append(events: NewEvent[], tx?: Queryable): Promise<void> }
}

export function isIssuedKey(token: string): boolean {
  return ISSUED_KEY.test(token)
}

export function createKeyStore({ db, audit }: KeyStoreOptions): KeyStore {
  const table = db.table('api_keys')
  const cache = createKeyCache(async (secretHashes) => {
    const rows = await db.query<{ key: string; secret_hash: string; seconds_left: string | null }>(
      `SELECT ${KEY_AS_JSON}, secret_hash, extract(epoch FROM expires_at - clock_timestamp()) AS seconds_left
       FROM ${table} WHERE secret_hash = ANY($1::text[]) AND ${ACTIVE}`,
      [arrayText(secretHashes)],
    )
    return new Map(
      rows.map(({ key, secret_hash, seconds_left }) => [
        secret_hash,
        { holder: holderOfKey(JSON.parse(key)), expiresInMs: Number(seconds_left ?? Infinity) * 1_000 },
      ]),
    )
  })

  function within({ tx, origin }: KeyManager): ManagedKeys {
    const tenantId = origin.tenantId ?? null
    const reachable = '($1::text IS NULL OR tenant_id = $1)'
    const record = (action: string, { id, name, principal, expiresAt }: ApiKey) =>
      audit.append(
        [
          {
            origin: { ...origin, tenantId: principal.tenantId },
            action,
            meta: { keyId: id, name, principal, expiresAt },
          },
        ],
        tx,
      )

    return {
      async issue(request) {
        const { name, principal, expiresAt } = checkKeyRequest(request, origin.tenantId)
        const secret = PREFIX + randomBytes(32).toString('base64url')
        const [key] = await selectKeys(
          tx,
          `INSERT INTO ${table} (id, secret_hash, name, tenant_id, principal, created_by, expires_at)
           VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING ${KEY_AS_JSON}`,
          [
            randomUUID(),
            hashOf(secret),
            name,
            principal.tenantId ?? null,
            JSON.stringify(principal),
            origin.actorId,
            expiresAt,
          ],
        )
        if (!key) throw new Error('The new key was not stored.')
        await record('key.issue', key)
        return { ...key, key: secret }
      },

      async list({ all = false, limit = DEFAULT_LIMITS.maxPageRows, cursor }) {
        if (!Number.isInteger(limit) || limit < 1 || limit > DEFAULT_LIMITS.maxPageRows) {
          throw new EngineError('limit.exceeded', {
            message: `A page holds 1 to ${DEFAULT_LIMITS.maxPageRows} keys.`,
          })
        }
        if (cursor !== undefined && !UUID.test(cursor)) {
          throw invalidRequest('The cursor is not one that this list gave.')
        }
        const found = await selectKeys(
          tx,
          `SELECT ${KEY_AS_JSON} FROM ${table} WHERE ${reachable} AND ($2::boolean OR ${ACTIVE})
           AND ($3::uuid IS NULL OR (created_at, id) < (SELECT created_at, id FROM ${table} WHERE id = $3))
           ORDER BY created_at DESC, id DESC LIMIT $4`,
          [tenantId, String(all), cursor ?? null, String(limit + 1)],
        )
        const rows = found.slice(0, limit)
        return found.length > limit ? { rows, nextCursor: rows.at(-1)?.id } : { rows }
      },

      async revoke(id) {
        const values = [tenantId, UUID.test(id) ? id : null]
        const [revoked] = await selectKeys(
          tx,
          `UPDATE ${table} SET revoked_at = clock_timestamp()
           WHERE ${reachable} AND id = $2 AND revoked_at IS NULL RETURNING ${KEY_AS_JSON}`,
          values,
        )
        if (revoked) await record('key.revoke', revoked)
        cache.clear()
        const [key] = await selectKeys(
          tx,
          `SELECT ${KEY_AS_JSON} FROM ${table} WHERE ${reachable} AND id = $2`,
          values,
        )
        if (key) return key
        // The message leaves out the id, in case the user pasted the secret by mistake.
        throw new EngineError('request.notFound', {
          message: 'There is no key with that id.',
          hint: 'Give the id that the list of keys shows, not the secret.',
        })
      },
    }
  }

  function asHost<T>(by: string, work: (keys: ManagedKeys) => Promise<T>): Promise<T> {
    const origin: EventOrigin = {
      callId: randomUUID(),
      runId: undefined,
      actorType: 'host',
      actorId: by,
      subjectId: undefined,
      tenantId: undefined,
    }
    return db.transaction((tx) => work(within({ tx, origin })), { isolation: 'read committed' })
  }

  return {
    keys: {
      within,
      issue: (request, by = 'host') => asHost(by, (keys) => keys.issue(request)),
      list: (query = {}) => asHost('host', (keys) => keys.list(query)),
      revoke: (id, by = 'host') => asHost(by, (keys) => keys.revoke(id)).finally(() => cache.clear()),
    },
    findBySecret: (secret) => cache.find(hashOf(secret)),
    async findById(id) {
      const [key] = await selectKeys(db, `SELECT ${KEY_AS_JSON} FROM ${table} WHERE id = $1 AND ${ACTIVE}`, [
        id,
      ])
      return key && holderOfKey(key)
    },
    close: () => cache.idle(),
  }
}

async function selectKeys(db: Queryable, sql: string, values: (string | null)[]): Promise<ApiKey[]> {
  return (await db.query<{ key: string }>(sql, values)).map(({ key }) => JSON.parse(key))
}

/** A secret is 256 random bits, so a slow hash would add nothing. */
function hashOf(secret: string): string {
  return hash('sha256', secret)
}

function holderOfKey({ id, name, principal }: ApiKey): Holder {
  return holderOf(toPrincipal(principal), {
    type: 'key',
    scopes: principal.scopes ?? [],
    label: name,
    apiKeyId: id,
  })
}
