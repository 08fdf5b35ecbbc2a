import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto'
import type { Database } from '../../db/database.ts'

const CIPHER = 'aes-256-gcm'
const NONCE_BYTES = 12
const TAG_BYTES = 16

export const LIFETIME_SECONDS = { session: 12 * 60 * 60, link: 15 * 60 } as const

type Kind = keyof typeof LIFETIME_SECONDS

/**
 * A session stores an `Authorization` header, which is verified again on every request. It therefore has exactly the
 * credential's permissions, and ends when the credential does. The header is encrypted with a key derived from the
 * session token, and the token is not stored.
 */
export interface Sessions {
  open(kind: Kind, authorization: string): Promise<string>
  read(token: string): Promise<string | undefined>
  /** Deletes a session or a link and returns its header. If two requests race, only one gets the header. */
  take(kind: Kind, token: string): Promise<string | undefined>
}

export function createSessions(db: Database): Sessions {
  const table = db.table('sessions')
  const live = 'token_hash = $1 AND kind = $2 AND expires_at > now()'

  async function lookUp(sql: string, kind: Kind, token: string): Promise<string | undefined> {
    const [row] = await db.query<{ sealed_credential: string }>(sql, [storedName(token), kind])
    return row && unseal(row.sealed_credential, token)
  }

  return {
    async open(kind, authorization) {
      const token = randomBytes(32).toString('base64url')
      await db.query(
        `WITH swept AS (DELETE FROM ${table} WHERE expires_at <= now())
         INSERT INTO ${table} (token_hash, kind, sealed_credential, expires_at)
         VALUES ($1, $2, $3, now() + make_interval(secs => $4))`,
        [storedName(token), kind, seal(authorization, token), String(LIFETIME_SECONDS[kind])],
      )
      return token
    },
    read: (token) => lookUp(`SELECT sealed_credential FROM ${table} WHERE ${live}`, 'session', token),
    take: (kind, token) =>
      lookUp(`DELETE FROM ${table} WHERE ${live} RETURNING sealed_credential`, kind, token),
  }
}

export function csrfTokenOf(token: string): string {
  return derive(token, 'csrf').toString('base64url')
}

function storedName(token: string): string {
  return derive(token, 'name').toString('base64url')
}

function derive(token: string, purpose: 'name' | 'key' | 'csrf'): Buffer {
  return createHmac('sha256', token).update(purpose).digest()
}

function seal(text: string, token: string): string {
  const nonce = randomBytes(NONCE_BYTES)
  const cipher = createCipheriv(CIPHER, derive(token, 'key'), nonce)
  return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64')
}

function unseal(sealed: string, token: string): string {
  const bytes = Buffer.from(sealed, 'base64')
  const decipher = createDecipheriv(CIPHER, derive(token, 'key'), bytes.subarray(0, NONCE_BYTES))
  decipher.setAuthTag(bytes.subarray(-TAG_BYTES))
  return Buffer.concat([
    decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)),
    decipher.final(),
  ]).toString()
}
