import type { Principal } from 'toolweave'

export const staff = {
  alice: { id: 'alice', roles: ['support'] },
  bob: { id: 'bob', roles: ['support'] },
  maria: { id: 'maria', roles: ['manager'] },
} satisfies Record<string, Principal>
