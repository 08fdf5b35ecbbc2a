import { CommandError } from '../command-error.ts'
import { parseRequestJson } from '../../adapters/http/json.ts'
import type { Principal } from '../../contract/identity.ts'
import type { ContentBlock } from '../../contract/tool.ts'
import { parseJson } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { defineCommand, type OpenEngine } from '../command.ts'
import { operatorName } from '../operator.ts'
import type { Terminal } from '../output/terminal.ts'

export const commands = [
  defineCommand({
    name: 'call',
    summary: 'Call a tool under the grants, policies and audit of an identity. A refusal exits with 1.',
    args: {
      tool: { help: "the tool's name" },
      json: { help: 'its arguments, as a JSON object', optional: true },
    },
    options: {
      as: {
        value: 'identity',
        required: true,
        help: 'a name in adapters.mcp.identities, or an id in auth.source',
      },
      args: { value: 'json', help: 'the arguments, as an option' },
      file: { value: 'path', type: 'file', help: 'a JSON file with the arguments' },
      dryRun: { help: 'show the changes and the verdict of a pure tool, and commit nothing' },
      runId: { value: 'id', help: 'groups calls in the audit' },
      idempotencyKey: { value: 'key', help: 'makes a repeat give the first result' },
    },
    needs: 'engine',
    async run({ args, options, terminal, ...opened }) {
      const given = [args.json, options.args, options.file].filter((text) => text !== undefined)
      if (given.length > 1) throw new CommandError('Give the arguments in one way only.')
      const input = parseRequestJson(
        given[0] ?? '{}',
        opened.settings.limits.jsonDepth,
        'The text of the arguments',
      )
      const result = await opened.engine.tools.executor.execute(args.tool, input, {
        subject: await findSubject(opened, options.as),
        actor: { key: operatorName(terminal), onBehalfOf: options.as },
        action: `cli.tool.${args.tool}`,
        adminToken: terminal.env.MCP_ADMIN_TOKEN,
        dryRun: options.dryRun,
        runId: options.runId,
        idempotencyKey: options.idempotencyKey,
        signal: terminal.signal,
      })
      for (const block of result.content) printBlock(terminal, block)
      return result.isError ? 1 : 0
    },
  }),
]

export async function findSubject(
  { engine, settings: { auth, identities } }: OpenEngine,
  reference: string,
): Promise<Principal> {
  const holders = Object.values(typeof auth.source === 'object' ? auth.source : {})
  const subject = (await engine.auth.resolveIdentity(reference)) ?? holders.find(({ id }) => id === reference)
  if (subject) return subject
  const known = [
    ...Object.keys(typeof identities === 'object' ? identities : {}),
    ...holders.map(({ id }) => id),
  ]
  // The message leaves out the value, because people pass a key here by mistake.
  throw new CommandError('--as names no known identity.', suggestName(reference, new Set(known)))
}

function printBlock(terminal: Terminal, block: ContentBlock): void {
  if (block.type !== 'text') return terminal.json(block)
  const value = parseJson(block.text)
  // Pretty-print only if parsing loses nothing: JSON.parse rounds a number that is too long for a float.
  if (value !== undefined && JSON.stringify(value) === block.text) terminal.json(value)
  else terminal.print(block.text)
}
