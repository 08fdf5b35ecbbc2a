import type { KeyManager, KeyStore } from '../../auth/key-store.ts'
import type { ApiKeyQuery } from '../../contract/api-keys.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { ToolContext, ToolDefinition } from '../../contract/tool.ts'

type IssueArguments = {
  readonly name: string
  readonly principal_id: string
  readonly roles: string[]
  readonly scopes: string[]
  readonly tenant_id?: string
  readonly team_id?: string
  readonly attributes?: JsonObject
  readonly acts_for?: string[] | '*'
  readonly expires?: string
}

const text = (description: string) => ({ type: 'string', description })
const names = (description: string) => ({ type: 'array', items: { type: 'string' }, description })

/** The result of `issue` holds a secret, so it must never be stored, not even for an idempotent repeat. */
export const KEY_TOOLS = { issue: 'issue_api_key', list: 'list_api_keys', revoke: 'revoke_api_key' }

/** The admin-mode tools for API keys. `managerOf` gives a call's own transaction and audit origin. */
export function keyTools(
  keys: KeyStore['keys'],
  managerOf: (ctx: ToolContext) => KeyManager,
): ToolDefinition[] {
  const keysOf = (ctx: ToolContext) => keys.within(managerOf(ctx))
  return [
    {
      name: KEY_TOOLS.issue,
      description: 'Issues an API key. The result shows its secret once; it cannot be read again.',
      auth: 'admin',
      undoable: false,
      annotations: { title: 'Issue an API key', destructiveHint: false, openWorldHint: false },
      inputSchema: {
        type: 'object',
        properties: {
          name: text('What the key is for.'),
          principal_id: text('Whose key it is: the id that grants and the audit use.'),
          roles: names('Its roles.'),
          scopes: names('All that it may do, such as records:read, records:write or approvals:decide.'),
          tenant_id: text('Its tenant. If you have one, the key is always in it.'),
          team_id: text('Its team.'),
          attributes: { type: 'object', description: 'Values that grants read as $subject attributes.' },
          acts_for: {
            anyOf: [{ type: 'array', items: { type: 'string' } }, { const: '*' }],
            description: 'The identities that it may act for, or "*" for all.',
          },
          expires: text('A span such as 90d or 12h, or an ISO 8601 time. Left out, it does not expire.'),
        },
        required: ['name', 'principal_id', 'roles', 'scopes'],
      },
      handler(ctx) {
        const { name, expires, principal_id, roles, scopes, tenant_id, team_id, attributes, acts_for } =
          ctx.args as IssueArguments
        const principal = {
          id: principal_id,
          roles,
          scopes,
          tenantId: tenant_id,
          teamId: team_id,
          attributes,
          actsFor: acts_for,
        }
        return keysOf(ctx).issue({ name, principal, expires })
      },
    },
    {
      name: KEY_TOOLS.list,
      description: 'Lists API keys, newest first, without their secrets.',
      auth: 'admin',
      annotations: { title: 'List API keys', readOnlyHint: true, openWorldHint: false },
      inputSchema: {
        type: 'object',
        properties: {
          all: { type: 'boolean', description: 'Include expired and revoked keys.' },
          limit: { type: 'integer', minimum: 1, default: 50 },
          cursor: text('The nextCursor of the page before.'),
        },
      },
      handler: (ctx) => keysOf(ctx).list(ctx.args as ApiKeyQuery),
    },
    {
      name: KEY_TOOLS.revoke,
      description: 'Revokes an API key for good. Every server refuses it within a second.',
      auth: 'admin',
      undoable: false,
      annotations: {
        title: 'Revoke an API key',
        destructiveHint: true,
        idempotentHint: true,
        openWorldHint: false,
      },
      inputSchema: {
        type: 'object',
        properties: {
          // Arguments that fail validation are not recorded, so neither is a secret pasted here by mistake.
          id: { ...text('Its id, as list_api_keys shows it; not its secret.'), format: 'uuid' },
        },
        required: ['id'],
      },
      handler: (ctx) => keysOf(ctx).revoke(String(ctx.args.id)),
    },
  ]
}
