import { eachRow } from '../../util/pages.ts'
import { JSON_OPTION } from '../command.ts'
import { CommandError } from '../command-error.ts'
import type { ApiKey } from '../../contract/api-keys.ts'
import type { JsonObject } from '../../contract/json.ts'
import { isObject, parseJson } from '../../util/json.ts'
import { defineCommand } from '../command.ts'
import { operatorName } from '../operator.ts'
import { renderTable } from '../output/render.ts'

export const commands = [
  defineCommand({
    name: 'keys issue',
    summary: 'Issue an API key, and print its secret once',
    args: { principal: { help: 'whose key it is: the id that grants and the audit use' } },
    options: {
      roles: { value: 'names', type: 'list', required: true, help: 'its roles' },
      scopes: { value: 'names', type: 'list', help: 'all that it may do (default: records:read)' },
      name: { value: 'text', help: 'what the key is for (default: the principal)' },
      tenant: { value: 'id', help: 'its tenant' },
      team: { value: 'id', help: 'its team' },
      attributes: { value: 'json', help: 'a JSON object of values that grants may read' },
      actsFor: { value: 'identities', type: 'list', help: "whom it may act for, or '*' for all" },
      expires: { value: 'when', help: 'a span such as 90d or 12h, a date, or a time with its zone' },
      json: JSON_OPTION,
    },
    needs: 'engine',
    async run({ engine, args, options, terminal }) {
      const { roles, scopes, actsFor } = options
      const principal = {
        id: args.principal,
        roles,
        scopes: scopes.length > 0 ? scopes : ['records:read'],
        tenantId: options.tenant,
        teamId: options.team,
        attributes: attributesOf(options.attributes),
        actsFor: actsFor.includes('*') ? ('*' as const) : actsFor.length > 0 ? actsFor : undefined,
      }
      const request = { name: options.name ?? args.principal, principal, expires: options.expires }
      const issued = await engine.keys.issue(request, operatorName(terminal))
      if (options.json) return terminal.json(issued)
      // Only the secret goes to standard output, so that a script can capture it.
      terminal.warn(
        `${renderKeys([issued])}\n\nCopy the key now. It is not stored, and cannot be shown again:`,
      )
      terminal.print(issued.key)
    },
  }),
  defineCommand({
    name: 'keys list',
    summary: 'List API keys, newest first',
    options: { all: { help: 'include expired and revoked keys' }, json: JSON_OPTION },
    needs: 'engine',
    async run({ engine, options, terminal }) {
      const keys = await Array.fromAsync(eachRow((cursor) => engine.keys.list({ all: options.all, cursor })))
      if (options.json) terminal.json(keys)
      else terminal.print(keys.length > 0 ? renderKeys(keys) : `No ${options.all ? '' : 'active '}keys.`)
    },
  }),
  defineCommand({
    name: 'keys revoke',
    summary: 'Revoke an API key; every server refuses it within a second',
    args: { id: { help: 'its id, as `weave keys list` shows it' } },
    options: { json: JSON_OPTION },
    needs: 'engine',
    async run({ engine, args, options, terminal }) {
      const key = await engine.keys.revoke(args.id, operatorName(terminal))
      if (options.json) terminal.json(key)
      else terminal.print(renderKeys([key]))
    },
  }),
]

function attributesOf(text: string | undefined): JsonObject | undefined {
  if (text === undefined) return undefined
  const attributes = parseJson(text)
  if (isObject(attributes)) return attributes
  throw new CommandError('--attributes is not a JSON object.', `Write it like this: '{"region":"eu"}'.`)
}

function renderKeys(keys: readonly ApiKey[]): string {
  return renderTable(
    ['ID', 'NAME', 'PRINCIPAL', 'TENANT', 'ROLES', 'SCOPES', 'STATUS', 'EXPIRES'],
    keys.map(({ id, name, principal: { id: holder, tenantId, roles, scopes }, status, expiresAt }) => [
      id,
      name,
      holder,
      tenantId,
      roles.join(),
      scopes?.join(),
      status,
      expiresAt,
    ]),
  )
}
