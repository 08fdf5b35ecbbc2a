import { CommandError } from '../command-error.ts'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { type ClientRequest, type IncomingMessage, request } from 'node:http'
import type { Command, CommandInput } from '../command.ts'
import {
  type ClientFrame,
  type ControlAddress,
  controlFile,
  encodeFrame,
  PROOF_HEADER,
  readFrames,
  type ServerFrame,
} from './protocol.ts'
import type { CliProject } from '../project.ts'
import type { Terminal } from '../output/terminal.ts'

const ANSWER_TIMEOUT_MS = 30_000

/** Runs a command in the process that holds the embedded database. Gives `undefined` if none does. */
export async function runInServer(
  project: CliProject,
  command: Command,
  input: CommandInput,
  terminal: Terminal,
): Promise<number | undefined> {
  const connection = await connect(controlFile(project))
  if (!connection) return undefined
  const { outgoing, incoming } = connection
  const send = (frame: ClientFrame) => outgoing.write(encodeFrame(frame))
  const isTTY = command.interactive === true && terminal.isTTY
  send({
    start: { ...input, name: command.name, env: terminal.env, isTTY, printsToTTY: terminal.printsToTTY },
  })
  if (command.interactive) {
    terminal.stdin.on('data', (bytes: Buffer) => send({ stdin: bytes.toString('base64') }))
    terminal.stdin.on('end', () => send({ stdin: null }))
  }
  terminal.signal.addEventListener('abort', () => send({ interrupt: true }))

  try {
    for await (const frame of readFrames<ServerFrame>(incoming)) {
      if ('exit' in frame) return frame.exit
      await new Promise((written) =>
        terminal[frame.stream].write(Buffer.from(frame.bytes, 'base64'), written),
      )
    }
  } catch {
    // A broken connection is handled below, like one that ended without an exit code.
  } finally {
    outgoing.destroy()
  }
  throw new CommandError(
    'The server that holds the embedded database stopped before this command ended.',
    'See `weave audit list` for what it had done.',
  )
}

async function connect(
  file: string,
): Promise<{ outgoing: ClientRequest; incoming: IncomingMessage } | undefined> {
  try {
    const { pid, port, token, proof } = JSON.parse(readFileSync(file, 'utf8')) as ControlAddress
    process.kill(pid, 0)
    const outgoing = request({
      host: '127.0.0.1',
      port,
      method: 'POST',
      agent: false,
      headers: { authorization: token },
    })
    outgoing.on('error', () => {}).flushHeaders()
    const [incoming] = (await once(outgoing, 'response', {
      signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS),
    })) as [IncomingMessage]
    if (incoming.headers[PROOF_HEADER] === proof) return { outgoing, incoming }
    outgoing.destroy()
  } catch {
    // The file is missing, or its server has died. The database's lock still keeps a second process out.
  }
  return undefined
}
