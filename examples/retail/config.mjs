import { fileURLToPath } from 'node:url'

const here = (path) => fileURLToPath(new URL(path, import.meta.url))

export const MANAGER = { id: 'manager', roles: ['manager'] }

/** The agent's key has no role of its own: it works as the customer in X-Weavekit-On-Behalf-Of. */
export function retailConfig({ databaseUrl, agentKey, managerKey }) {
  return {
    databaseUrl,
    schemaDir: here('.'),
    systemSchema: 'toolweave_retail',
    auth: { source: { [agentKey]: { id: 'shop-agent', roles: [], actsFor: '*' }, [managerKey]: MANAGER } },
    adapters: { mcp: { identities: (id) => ({ id, roles: ['customer'] }) }, console: false },
    tools: { toolsDir: here('tools') },
    subsystems: { audit: { replay: true, readerRoles: ['manager'] } },
    log: 'warn',
  }
}
