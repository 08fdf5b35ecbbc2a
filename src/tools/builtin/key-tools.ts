import { normalizeTool } from '../definition/normalize-tool.ts'
import { fromHandler } from '../registered-tool.ts'
import type { ApiKeys } from '../../contract/api-keys.ts'
import { needsExecutor } from '../registered-tool.ts'
import type { RegisteredTool } from '../registered-tool.ts'
import type { KeyStore } from '../../auth/key-store.ts'
import type { ApiKeyQuery } from '../../contract/api-keys.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { ToolDefinition } from '../../contract/tool.ts'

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

export const KEY_TOOLS = { issue: 'issue_api_key', list: 'list_api_keys', revoke: 'revoke_api_key' }

interface KeyTool extends Omit<ToolDefinition, 'handler'> {
  run(args: JsonObject, keys: ApiKeys): Promise<unknown>
}

/** The admin-mode tools for API keys. They work in the call's own transaction. */
export function keyTools(store: KeyStore['keys']): RegisteredTool[] {
  return DEFINITIONS.map(({ run, ...definition }) => {
    const tool = normalizeTool({ ...definition, handler: needsExecutor })
    return {
      ...fromHandler(tool),
      outsideEffects: false,
      secretResult: tool.name === KEY_TOOLS.issue,
      run: async (args, { tx, call }) =>
        tool.toResult(await run(args as JsonObject, store.within({ tx, origin: call.origin }))),
    }
  })
}

const DEFINITIONS: KeyTool[] = [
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
    run(args, keys) {
      const { name, expires, principal_id, roles, scopes, tenant_id, team_id, attributes, acts_for } =
        args as IssueArguments
      const principal = {
        id: principal_id,
        roles,
        scopes,
        tenantId: tenant_id,
        teamId: team_id,
        attributes,
        actsFor: acts_for,
      }
      return keys.issue({ name, principal, expires })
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
    run: (args, keys) => keys.list(args as ApiKeyQuery),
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
    run: (args, keys) => keys.revoke(String(args.id)),
  },
]
