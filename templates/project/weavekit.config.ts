import { defineConfig } from 'toolweave'

// From .env, which the weave command loads. With no DATABASE_URL there, `weave dev` uses an embedded database.
const { WEAVE_AGENT_KEY = '', WEAVE_ADMIN_KEY = '' } = process.env

export default defineConfig({
  auth: {
    source: {
      [WEAVE_AGENT_KEY]: { id: 'agent', roles: ['agent'] },
      [WEAVE_ADMIN_KEY]: { id: 'admin', roles: ['admin'] },
    },
  },
  tools: {
    toolsDir: 'tools',
    guardrails: { policies: 'policies' },
    approvals: { approverRoles: ['admin'] },
  },
  subsystems: { audit: { replay: true } },
})
