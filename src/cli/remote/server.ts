import { CommandError } from '../command-error.ts'
import { randomBytes, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import { rmSync, writeFileSync } from 'node:fs'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { PassThrough, Writable } from 'node:stream'
import { finished } from 'node:stream/promises'
import { forgetProjectFiles } from '../../tools/import-file.ts'
import type { OpenEngine } from '../command.ts'
import { groupOf, loadCommands } from '../command-list.ts'
import {
  type ClientFrame,
  type ControlAddress,
  controlFile,
  encodeFrame,
  PROOF_HEADER,
  readFrames,
  type StartFrame,
} from './protocol.ts'
import { describeFailure } from '../output/failure.ts'
import { createTerminal, type Terminal } from '../output/terminal.ts'

export interface ControlServer {
  /** Runs later commands on a new engine. Resolves when the commands on the old engine have ended. */
  switchTo(opened: OpenEngine): Promise<void>
  close(): Promise<void>
}

const STOP_TIMEOUT_MS = 10_000

/** Runs other processes' commands on this process's engine. */
export async function serveCommands(first: OpenEngine): Promise<ControlServer> {
  let opened = first
  const [token, proof] = [randomBytes(32).toString('hex'), randomBytes(32).toString('hex')]
  const running = new Map<AbortController, Promise<void>>()
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    const presented = Buffer.from(request.headers.authorization ?? '')
    if (presented.length !== token.length || !timingSafeEqual(presented, Buffer.from(token))) {
      response.writeHead(401, { connection: 'close' }).end()
      return
    }
    response.writeHead(200, { [PROOF_HEADER]: proof }).flushHeaders()
    const stop = new AbortController()
    running.set(
      stop,
      serveOne(opened, request, response, stop).finally(() => running.delete(stop)),
    )
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  const file = controlFile(first.project)
  const address: ControlAddress = {
    pid: process.pid,
    port: (server.address() as AddressInfo).port,
    token,
    proof,
  }
  rmSync(file, { force: true })
  writeFileSync(file, JSON.stringify(address), { mode: 0o600, flag: 'wx' })

  async function stopRunning(reason: string): Promise<void> {
    const ended = Promise.all(running.values())
    for (const stop of running.keys()) stop.abort(reason)
    await Promise.race([ended, once(AbortSignal.timeout(STOP_TIMEOUT_MS), 'abort')])
  }

  return {
    switchTo(next) {
      opened = next
      return stopRunning('The project was reloaded. Start this command again.')
    },
    async close() {
      rmSync(file, { force: true })
      server.close()
      await stopRunning('The server that holds the embedded database is stopping.')
      server.closeAllConnections()
    },
  }
}

async function serveOne(
  opened: OpenEngine,
  request: IncomingMessage,
  response: ServerResponse,
  stop: AbortController,
): Promise<void> {
  response.on('close', () => stop.abort())
  const stdin = new PassThrough()
  const start = await new Promise<StartFrame | undefined>((started) => {
    const receive = async () => {
      for await (const frame of readFrames<ClientFrame>(request)) {
        if ('start' in frame) started(frame.start)
        else if ('interrupt' in frame) stop.abort()
        else if (frame.stdin === null) stdin.end()
        else stdin.write(Buffer.from(frame.stdin, 'base64'))
      }
    }
    void receive()
      .catch(() => stop.abort())
      .finally(() => started(undefined))
  })
  if (!start) return void response.end()

  const [stdout, stderr] = [outputTo(response, 'stdout'), outputTo(response, 'stderr')]
  const terminal = createTerminal({
    stdin,
    stdout,
    stderr,
    env: start.env,
    isTTY: start.isTTY,
    printsToTTY: start.printsToTTY,
    signal: stop.signal,
  })
  const exit = await runFor(terminal, start, opened)
  await Promise.allSettled([finished(stdout.end()), finished(stderr.end())])
  response.end(encodeFrame({ exit }))
  await finished(response).catch(() => {})
}

async function runFor(
  terminal: Terminal,
  { name, args, options }: StartFrame,
  opened: OpenEngine,
): Promise<number> {
  try {
    const command = (await loadCommands(groupOf(name))).find((candidate) => candidate.name === name)
    if (!command) throw new CommandError(`The running server has no command "${name}".`, 'Restart it.')
    // `policy test` and `doctor` must see the files as they are now, and not as this process first read them.
    forgetProjectFiles()
    const exit = (await command.run({ ...opened, args, options, terminal })) ?? 0
    const reason: unknown = terminal.signal.reason
    if (command.interactive && typeof reason === 'string') throw new CommandError(reason)
    return exit
  } catch (error) {
    terminal.warn(describeFailure(error))
    return 1
  }
}

/** A stream to the client that respects backpressure, and discards output after the client disconnects. */
function outputTo(response: ServerResponse, stream: 'stdout' | 'stderr'): Writable {
  return new Writable({
    write(bytes: Buffer, _encoding, done) {
      if (response.destroyed || response.write(encodeFrame({ stream, bytes: bytes.toString('base64') })))
        return done()
      const resume = () => {
        response.off('drain', resume).off('close', resume)
        done()
      }
      response.on('drain', resume).on('close', resume)
    },
  })
}
