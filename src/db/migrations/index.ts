import { audit } from './001-audit.ts'
import { calls } from './002-calls.ts'
import { outbox } from './003-outbox.ts'
import { apiKeys } from './004-api-keys.ts'
import { agentRuns } from './005-agent-runs.ts'
import { sessions } from './006-sessions.ts'
import { evidence } from './007-evidence.ts'
import { typedAuditColumns } from './008-typed-audit-columns.ts'
import type { Migration } from './migration.ts'

export const MIGRATIONS: readonly { readonly version: number; readonly statements: Migration }[] = [
  { version: 1, statements: audit },
  { version: 2, statements: calls },
  { version: 3, statements: outbox },
  { version: 4, statements: apiKeys },
  { version: 5, statements: agentRuns },
  { version: 6, statements: sessions },
  { version: 7, statements: evidence },
  { version: 8, statements: typedAuditColumns },
]
