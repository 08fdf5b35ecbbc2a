import { constants } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { StringDecoder } from 'node:string_decoder'
import { z } from 'zod'
import { inspectPath, parsePath, type WorkspacePath } from '../paths.ts'
import { quoted, refusal } from '../refusal.ts'

export const BOM = Buffer.from([0xef, 0xbb, 0xbf])

const SAMPLE_BYTES = 8_000
const TEXT_CONTROLS = Buffer.from('\b\t\n\v\f\r\x1b')

export const filePathSchema = z.string().describe('Path relative to the workspace root')

export const textSchema = z
  .string()
  .refine((text) => text.isWellFormed(), 'Holds half of a surrogate pair, which UTF-8 cannot store')

export function parseFilePath(root: string, text: string): WorkspacePath {
  const path = parsePath(root, text)
  if (/(^|\/)\.?$/.test(text)) throw isDirectory(text)
  return path
}

/** Opens a regular file for reading, or gives `undefined` where there is none. */
export async function openFile(root: string, path: WorkspacePath): Promise<FileHandle | undefined> {
  const stats = await inspectPath(root, path)
  if (!stats) return undefined
  if (stats.isDirectory()) throw isDirectory(path.relative)
  // If a symlink or a pipe replaced the file after the check, do not follow it or block on it.
  return open(path.absolute, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
}

export function startsWithBom(bytes: Buffer): boolean {
  return BOM.equals(bytes.subarray(0, BOM.length))
}

/**
 * Binary means a NUL byte, or control bytes together with invalid UTF-8. Either of those two alone is still text:
 * logs have control bytes, and Latin-1 is invalid UTF-8.
 */
export function isBinary(bytes: Buffer): boolean {
  if (bytes.includes(0)) return true
  const sample = bytes.subarray(0, SAMPLE_BYTES)
  const hasControls = sample.some((byte) => byte < 0x20 && !TEXT_CONTROLS.includes(byte))
  // StringDecoder buffers a character that is cut off at the end of the sample, so that does not count as invalid.
  return hasControls && new StringDecoder().write(sample).includes('\uFFFD')
}

export function refuseBinary(bytes: Buffer, { relative }: WorkspacePath): void {
  if (!isBinary(bytes)) return
  throw refusal('notText', `${quoted(relative)} is a binary or UTF-16 file, not UTF-8 text.`)
}

export function notFound({ relative }: WorkspacePath): Error {
  return refusal(
    'notFound',
    `File not found: ${quoted(relative)} does not exist in the workspace.`,
    'List files with bash_command, or create this one with write_file.',
  )
}

/** The first fields of every file result. An Agent keeps only the latest `version` of a `resource` in its prompt. */
export function identifyFile({ relative }: WorkspacePath, hash: string) {
  return { ok: true, resource: `file:${relative}`, version: hash, file_path: relative, hash }
}

function isDirectory(path: string): Error {
  return refusal('path', `${quoted(path)} names a directory, not a file.`, 'List it with bash_command: ls.')
}
