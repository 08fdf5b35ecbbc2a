import { defineConfig } from 'toolweave'
import { staff } from './staff.ts'

// `npm start` writes both keys to .env.
const { WEAVE_AGENT_KEY = '', WEAVE_MANAGER_KEY = '' } = process.env

export default defineConfig({
  auth: {
    source: {
      // The agent works as Alice, or as Bob with the header X-Weavekit-On-Behalf-Of: bob.
      [WEAVE_AGENT_KEY]: { ...staff.alice, actsFor: ['alice', 'bob'] },
      [WEAVE_MANAGER_KEY]: staff.maria,
    },
  },
  adapters: { mcp: { identities: staff } },
  tools: {
    toolsDir: 'tools',
    guardrails: { policies: 'policies' },
    approvals: { approverRoles: ['manager'] },
  },
  subsystems: { audit: { replay: true, readerRoles: ['manager'] } },
})
