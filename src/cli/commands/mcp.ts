import { CommandError } from '../command-error.ts'
import { serveMcpStdio } from '../../adapters/mcp/stdio.ts'
import { isEngineError } from '../../contract/errors.ts'
import { AGENT_KEY_OPTIONS, agentKey } from '../agent/key.ts'
import { defineCommand } from '../command.ts'

export const commands = [
  defineCommand({
    name: 'mcp',
    summary: 'Serve MCP on standard input and output',
    options: { ...AGENT_KEY_OPTIONS, runId: { value: 'id', help: "group this session's calls as one run" } },
    needs: 'engine',
    interactive: true,
    async run({ engine, settings, options: { keyEnv, onBehalfOf, runId }, terminal }) {
      if (!settings.mcp)
        throw new CommandError('MCP is turned off.', 'Remove `adapters.mcp: false` from the config.')
      const key = agentKey(keyEnv, settings, terminal)
      if (!key) terminal.warn(`${keyEnv} is not set, so only public tools are served.`)
      const identify = () => engine.auth.authenticate({ authorization: key && `Bearer ${key}`, onBehalfOf })
      try {
        await identify()
      } catch (error) {
        if (!isEngineError(error) || error.code !== 'auth.unauthorized') throw error
        throw new CommandError(
          `${keyEnv} does not hold a valid credential.`,
          'Set it to a key of auth.source, or one from `weave keys issue`.',
        )
      }
      await serveMcpStdio({
        executor: engine.tools.executor,
        settings,
        identify,
        runId,
        stdin: terminal.stdin,
        stdout: terminal.stdout,
        signal: terminal.signal,
        onError: (error) => terminal.warn(`MCP: ${error.message}`),
      })
    },
  }),
]
