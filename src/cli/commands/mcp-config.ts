import { JSON_OPTION } from '../command.ts'
import { CommandError } from '../command-error.ts'
import { fileURLToPath } from 'node:url'
import type { Settings } from '../../contract/config.ts'
import { AGENT_KEY_ENV, AGENT_KEY_OPTIONS, agentKey } from '../agent/key.ts'
import { defineCommand } from '../command.ts'
import { addressOf, baseUrlOf, LISTEN_OPTIONS } from '../serve/listen.ts'

interface McpHost {
  readonly file: string
  readonly section: string
  /** The host's syntax for an environment variable. Absent for hosts whose settings can only start a command. */
  readonly variable?: (name: string) => string
}

const HOSTS: Readonly<Record<string, McpHost>> = {
  'claude-code': { file: '.mcp.json', section: 'mcpServers', variable: (name) => `\${${name}}` },
  'claude-desktop': { file: 'claude_desktop_config.json', section: 'mcpServers' },
  cursor: { file: '.cursor/mcp.json', section: 'mcpServers', variable: (name) => `\${env:${name}}` },
  vscode: { file: '.vscode/mcp.json', section: 'servers', variable: (name) => `\${env:${name}}` },
}
const HOST_NAMES = Object.keys(HOSTS).join(', ')

export const commands = [
  defineCommand({
    name: 'mcp:config',
    summary: 'Print the settings for an MCP host',
    args: { host: { help: `${HOST_NAMES} (default: claude-code)`, optional: true } },
    options: {
      stdio: { help: 'have the host start `weave mcp`, in place of calling a running server' },
      url: { value: 'url', help: 'the MCP address (default: from server.publicUrl, or this machine)' },
      port: { ...LISTEN_OPTIONS.port, help: 'the port on this machine (default: PORT, or 3000)' },
      oauth: { help: 'have the host sign in with OAuth, in place of sending a key' },
      showKey: { help: 'write the key itself, in place of the name of its variable' },
      ...AGENT_KEY_OPTIONS,
      json: { ...JSON_OPTION, help: 'print only the JSON, with no advice' },
    },
    needs: 'project',
    run({ project, settings, args, options, terminal }) {
      const { keyEnv, onBehalfOf, oauth, showKey } = options
      const hostName = args.host ?? 'claude-code'
      const host = Object.hasOwn(HOSTS, hostName) ? HOSTS[hostName] : undefined
      if (!host) throw new CommandError(`"${hostName}" is not a known host.`, `Use one of: ${HOST_NAMES}.`)
      if (!settings.mcp)
        throw new CommandError('MCP is turned off.', 'Remove `adapters.mcp: false` from the config.')
      const variable = options.stdio ? undefined : host.variable
      if (!variable && (oauth || options.url)) {
        throw new CommandError(
          'These settings start `weave mcp`, so --oauth and --url do not apply.',
          'Leave them out. Claude Desktop takes a URL under Settings, Connectors.',
        )
      }
      if (oauth && !settings.auth.jwt)
        throw new CommandError('OAuth is not set up.', 'Add auth.jwt to the config.')
      const key = showKey ? agentKey(keyEnv, settings, terminal) : undefined
      if (showKey && !key)
        throw new CommandError(`${keyEnv} is not set.`, 'Name another variable with --key-env.')

      const server = variable
        ? {
            type: 'http',
            url: mcpUrl(settings, options),
            headers: {
              Authorization: oauth ? undefined : `Bearer ${key ?? variable(keyEnv)}`,
              'X-Weavekit-On-Behalf-Of': onBehalfOf,
            },
          }
        : { ...stdioServer(project.root, options), env: key && { [keyEnv]: key } }
      terminal.json({ [host.section]: { toolweave: server } })
      if (options.json) return
      terminal.warn(`\nPut this in ${host.file}.`)
      if (key) terminal.warn('It holds a key, so keep that file out of version control.')
      else if (variable && !oauth)
        terminal.warn(`Start the host with ${keyEnv} in its environment, or add --show-key.`)
    },
  }),
]

function mcpUrl(
  { server }: Settings,
  options: { url: string | undefined; port: number | undefined; oauth: boolean },
): string {
  const local = baseUrlOf(addressOf({ host: LISTEN_OPTIONS.host.default, port: options.port }))
  const base = options.port === undefined ? (server.publicUrl?.replace(/\/$/, '') ?? local) : local
  const address = options.url ?? `${base}/mcp`
  if (!/^https?:\/\//.test(address) || !URL.canParse(address))
    throw new CommandError('--url is not an http or https address.')
  const url = new URL(address)
  // Without this parameter, the host would see the public tools and never be asked to sign in.
  if (options.oauth) url.searchParams.set('auth', 'required')
  return url.href
}

/** Desktop hosts start commands with a bare PATH and in any folder, so every path is absolute. */
function stdioServer(
  root: string,
  { keyEnv, onBehalfOf }: { keyEnv: string; onBehalfOf: string | undefined },
) {
  const weave = fileURLToPath(new URL('../main.js', import.meta.url))
  const flags = [
    ...(keyEnv === AGENT_KEY_ENV ? [] : ['--key-env', keyEnv]),
    ...(onBehalfOf === undefined ? [] : ['--on-behalf-of', onBehalfOf]),
  ]
  return { type: 'stdio', command: process.execPath, args: [weave, '-C', root, 'mcp', ...flags] }
}
