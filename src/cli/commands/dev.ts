import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { relative } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createSignInLink } from '../../adapters/rest/sign-in-link.ts'
import { hasAnyRole } from '../../util/identity.ts'
import { defineCommand, type OpenEngine } from '../command.ts'
import { type DevEngine, startDevEngine } from '../serve/dev-engine.ts'
import { describeFailure } from '../output/failure.ts'
import { announce, baseUrlOf, explainListenFailure, LISTEN_OPTIONS } from '../serve/listen.ts'
import type { Terminal } from '../output/terminal.ts'
import { warnIfEmbedded } from '../project.ts'
import { type Watcher, watchProject } from '../serve/watch.ts'

const POLL_MS = 250

export const commands = [
  defineCommand({
    name: 'dev',
    summary:
      'Run the project from its sources, reloading on each edit. With no URL it uses the embedded database.',
    options: LISTEN_OPTIONS,
    needs: 'nothing',
    interactive: true,
    async run({ options, terminal }) {
      const watcher = watchProject(process.cwd())
      const dev = await startDevEngine(options, watcher)
      warnIfEmbedded(dev.current().project, terminal)
      // This server outlives each engine, so that no request is refused during a reload.
      const server = createServer((request, response) =>
        dev.current().engine.app.server.emit('request', request, response),
      )
      try {
        await once(server.listen(dev.address), 'listening').catch(explainListenFailure)
        const address = { ...dev.address, port: (server.address() as AddressInfo).port }
        const consoleLine = await describeConsole(dev.current(), baseUrlOf(address))
        announce(terminal, dev.current().settings, address)
        if (consoleLine) terminal.print(`  Console  ${consoleLine}`)
        const port = options.port === undefined ? '' : ` --port ${address.port}`
        terminal.print(`Watching for edits. \`weave mcp:config${port}\` prints the settings for an MCP host.`)
        await reloadOnEdits(dev, watcher, terminal)
      } finally {
        server.close()
        await dev.close()
      }
    },
  }),
]

/** A sign-in link is for the first key in the config that may approve, or else the first key. */
async function describeConsole(
  { engine, settings }: OpenEngine,
  baseUrl: string,
): Promise<string | undefined> {
  if (!settings.console) return undefined
  const keys = Object.entries(typeof settings.auth.source === 'object' ? settings.auth.source : {})
  const key = keys.find(([, holder]) => hasAnyRole(holder, settings.approvals.approverRoles)) ?? keys[0]
  if (!key) return `${baseUrl}/console`
  const link = await createSignInLink(engine.app, { baseUrl, credential: key[0] })
  return `${link} (signs in once, as ${key[1].id})`
}

async function reloadOnEdits(dev: DevEngine, watcher: Watcher, terminal: Terminal): Promise<void> {
  const edited = new Set<string>()
  while (!terminal.signal.aborted) {
    await sleep(POLL_MS)
    const changes = watcher.changes()
    for (const file of changes) edited.add(relative(process.cwd(), file))
    // Reload only once the edits stop, because several files are often saved together.
    if (changes.length > 0 || edited.size === 0) continue
    const files = [...edited].slice(0, 3).join(', ') + (edited.size > 3 ? ', …' : '')
    edited.clear()
    try {
      await dev.reload()
      terminal.print(`Reloaded (${files})`)
    } catch (error) {
      terminal.warn(
        `${describeFailure(error)}\nNot reloaded (${files}): the last working version is still running.`,
      )
    }
  }
}
