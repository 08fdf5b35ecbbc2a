import { CommandError } from '../command-error.ts'
import type { Settings } from '../../contract/config.ts'
import type { Terminal } from '../output/terminal.ts'

export const AGENT_KEY_ENV = 'WEAVE_AGENT_KEY'

/** The option takes a variable's name, not the key, because other users of the machine can read a command line. */
export const AGENT_KEY_OPTIONS = {
  keyEnv: { value: 'variable', default: AGENT_KEY_ENV, help: 'the environment variable that holds the key' },
  onBehalfOf: { value: 'identity', help: 'act for this entry of adapters.mcp.identities' },
} as const

/**
 * Reads the key from the named variable. If the default variable is unset and the config has one key, uses that key.
 */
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
