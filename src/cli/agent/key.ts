import type { Settings } from '../../contract/config.ts'
import { CommandError } from '../command.ts'
import type { Terminal } from '../output/terminal.ts'

export const AGENT_KEY_ENV = 'WEAVE_AGENT_KEY'

/** A key is named by its variable, since other users of the machine can read a command line. */
export const AGENT_KEY_OPTIONS = {
  keyEnv: { value: 'variable', default: AGENT_KEY_ENV, help: 'the environment variable that holds the key' },
  onBehalfOf: { value: 'identity', help: 'act for this entry of adapters.mcp.identities' },
} as const

/** The key in the named variable. With the default unset, a project's only key is the one that is meant. */
export function agentKey(
  keyEnv: string,
  { auth: { source } }: Settings,
  { env }: Terminal,
): string | undefined {
  const key = env[keyEnv] || process.env[keyEnv]
  if (key) return key
  if (keyEnv !== AGENT_KEY_ENV)
    throw new CommandError(
      'The variable that --key-env names is not set.',
      'Set it in the environment or in .env.',
    )
  const [only, ...others] = Object.keys(typeof source === 'object' ? source : {})
  return others.length === 0 ? only : undefined
}
