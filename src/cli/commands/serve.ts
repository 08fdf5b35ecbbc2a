import { CommandError } from '../command-error.ts'
import type { AddressInfo } from 'node:net'
import { setFlagsFromString } from 'node:v8'
import { defineCommand } from '../command.ts'
import { serveConnectionsFromParent } from '../serve/hand-off.ts'
import {
  type Address,
  addressOf,
  allowingHost,
  announce,
  explainListenFailure,
  LISTEN_OPTIONS,
} from '../serve/listen.ts'
import { reportBadConfig, withEngine } from '../open-engine.ts'
import { loadProject, type CliProject, warnIfEmbedded } from '../project.ts'
import { type Terminal, untilStopped } from '../output/terminal.ts'

const isWorker = process.env.WEAVE_WORKER !== undefined && process.send !== undefined

export const commands = [
  defineCommand({
    name: 'serve',
    summary: 'Run the project in production: from dist/ if that is current, or else from the sources',
    options: {
      ...LISTEN_OPTIONS,
      workers: { value: 'count', type: 'integer', default: 1, help: 'processes that share the port' },
    },
    needs: 'nothing',
    interactive: true,
    async run({ options, terminal }) {
      if (options.workers < 1) throw new CommandError('--workers must be at least 1.')
      const project = await loadProject({ requireUrl: true })
      const address = addressOf(options)
      if (project.build?.staleBecause && !isWorker) {
        terminal.warn(
          `dist/ is out of date (${project.build.staleBecause}), so the sources are served. Run \`weave build\`.`,
        )
      }
      warnIfEmbedded(project, terminal)
      if (options.workers === 1) return serve(allowingHost(project, address), address, terminal)

      await reportBadConfig(project)
      const { runWorkers } = await import('../serve/workers.ts')
      return runWorkers(project, address, options.workers, terminal)
    },
  }),
]

function serve(project: CliProject, address: Address, terminal: Terminal): Promise<void> {
  // Left alone, V8 lets a small heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=100')
  // V8 would also treat calls that wait for the database as long-lived, and collect their garbage late.
  setFlagsFromString('--no-allocation-site-pretenuring')
  return withEngine(project, { migrate: false, share: true }, async ({ engine: { app }, settings }) => {
    if (isWorker) {
      await app.ready()
      return serveConnectionsFromParent(app.server, terminal.signal)
    }
    await app.listen({ ...address }).catch(explainListenFailure)
    announce(terminal, settings, { ...address, port: (app.server.address() as AddressInfo).port })
    await untilStopped(terminal)
  })
}
