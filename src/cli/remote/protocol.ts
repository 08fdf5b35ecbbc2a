import { hash } from 'node:crypto'
import { join } from 'node:path'
import type { Readable } from 'node:stream'
import { createInterface } from 'node:readline'
import { resolveSettings } from '../../config/settings.ts'
import type { CommandInput } from '../command.ts'
import type { CliProject } from '../project.ts'
import { stateFolder } from '../../config/project-files.ts'

// Only one process can open the embedded database, so that process runs the commands of the others. Each command is
// one loopback HTTP request, and each frame in either direction is one line of JSON.

/** Kept in a file that only its owner can read. */
export interface ControlAddress {
  readonly pid: number
  readonly port: number
  readonly token: string
  /** The server returns this to identify itself, so that nothing is sent to another program that reuses its port. */
  readonly proof: string
}

export const PROOF_HEADER = 'x-weave-proof'

export interface StartFrame extends CommandInput {
  readonly name: string
  readonly env: Readonly<Record<string, string | undefined>>
  readonly isTTY: boolean
  readonly printsToTTY: boolean
}

/** Bytes travel as base64. */
export type ClientFrame =
  { readonly start: StartFrame } | { readonly stdin: string | null } | { readonly interrupt: true }
export type ServerFrame =
  { readonly stream: 'stdout' | 'stderr'; readonly bytes: string } | { readonly exit: number }

export function controlFile(project: CliProject): string {
  const { databaseUrl } = resolveSettings(project.config, [])
  const database = hash('sha256', databaseUrl).slice(0, 12)
  return join(stateFolder(project.root), `control-${database}.json`)
}

export const encodeFrame = (frame: ClientFrame | ServerFrame) => `${JSON.stringify(frame)}\n`

export async function* readFrames<Frame>(input: Readable): AsyncGenerator<Frame> {
  for await (const line of createInterface({ input })) yield JSON.parse(line) as Frame
}
