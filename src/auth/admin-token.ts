import { hash, timingSafeEqual } from 'node:crypto'

/** Whether `presented` is `MCP_ADMIN_TOKEN`. While that is unset or empty, nothing is. */
export function isAdminToken(presented: unknown): boolean {
  const expected = process.env.MCP_ADMIN_TOKEN
  if (!expected || typeof presented !== 'string') return false
  return timingSafeEqual(hash('sha256', presented, 'buffer'), hash('sha256', expected, 'buffer'))
}
