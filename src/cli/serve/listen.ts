import { CommandError } from '../command-error.ts'
import type { Settings } from '../../contract/config.ts'
import { isObject } from '../../util/json.ts'
import type { CliProject } from '../project.ts'
import type { Terminal } from '../output/terminal.ts'

export const LISTEN_OPTIONS = {
  port: { value: 'number', type: 'integer', help: 'the port; 0 picks a free one (default: PORT, or 3000)' },
  host: { value: 'address', default: '127.0.0.1', help: 'the address to listen on' },
} as const

export interface Address {
  readonly host: string
  readonly port: number
}

const EVERY_INTERFACE = ['0.0.0.0', '::']
const bracketed = (host: string) => (host.includes(':') ? `[${host}]` : host)

/** Call it after the project is loaded, as PORT may come from `.env`. */
export function addressOf({ host, port }: { host: string; port: number | undefined }): Address {
  const chosen = port ?? Number(process.env.PORT || 3000)
  if (!Number.isInteger(chosen) || chosen < 0 || chosen > 65_535)
    throw new CommandError('The port must be a whole number from 0 to 65535.')
  // Node would take an empty host for every interface.
  if (host.trim() === '')
    throw new CommandError('--host is empty.', 'Give an address, or 0.0.0.0 for every interface.')
  return { host, port: chosen }
}

export function baseUrlOf({ host, port }: Address): string {
  return `http://${EVERY_INTERFACE.includes(host) ? '127.0.0.1' : bracketed(host)}:${port}`
}

/** Adds the `--host` address to the allowed values of the Host header. */
export function allowingHost(project: CliProject, { host }: Address): CliProject {
  const { server = {} } = project.config
  const allowed: unknown = isObject(server) && (server.allowedHosts ?? [])
  if (host === LISTEN_OPTIONS.host.default || EVERY_INTERFACE.includes(host) || !Array.isArray(allowed))
    return project
  return {
    ...project,
    config: { ...project.config, server: { ...server, allowedHosts: [...allowed, bracketed(host)] } },
  }
}

/** Replaces EADDRINUSE with an error that says what to do. */
export function explainListenFailure(error: NodeJS.ErrnoException): never {
  if (error.code !== 'EADDRINUSE') throw error
  throw new CommandError(
    `The port is in use (${error.message}).`,
    'Stop what uses it, or choose another with --port.',
  )
}

export function announce(terminal: Terminal, settings: Settings, address: Address): void {
  const url = baseUrlOf(address)
  const endpoints = [
    settings.mcp && `  MCP      ${url}/mcp`,
    settings.rest && `  REST     ${url}${settings.rest.prefix}`,
  ]
  terminal.print([`toolweave is listening on ${url}`, ...endpoints].filter(Boolean).join('\n'))
  if (EVERY_INTERFACE.includes(address.host) && !settings.server.publicUrl && !settings.server.allowedHosts) {
    terminal.warn(
      'Only requests addressed to localhost are accepted. Name others in server.publicUrl or server.allowedHosts.',
    )
  }
}
