import { hash, timingSafeEqual } from 'node:crypto'

/** Whether `presented` equals `MCP_ADMIN_TOKEN`. Always false if that variable is unset or empty. */
export function isAdminToken(presented: unknown): boolean {
  const expected = process.env.MCP_ADMIN_TOKEN
  if (!expected || typeof presented !== 'string') return false
  return timingSafeEqual(hash('sha256', presented, 'buffer'), hash('sha256', expected, 'buffer'))
}
