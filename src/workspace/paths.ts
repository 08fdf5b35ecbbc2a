import type { Stats } from 'node:fs'
import { lstat } from 'node:fs/promises'
import { join } from 'node:path'
import { quoted, refusal, systemCodeOf } from './refusal.ts'

export interface WorkspacePath {
  /** The normalized path from the root: `a/b.txt`, or `.` for the root itself. */
  readonly relative: string
  readonly absolute: string
}

const MAX_PATH_LENGTH = 4096
const USE_RELATIVE = 'Give a path relative to the workspace root, such as "src/index.ts".'

/** Checks the text of a path. What is on disk is checked by `inspectPath`. */
export function parsePath(root: string, path: string): WorkspacePath {
  const refuse = (why: string) => refusal('path', `The path ${quoted(path)} ${why}.`, USE_RELATIVE)
  if (path === '') throw refuse('is empty')
  if (path.length > MAX_PATH_LENGTH) throw refuse(`is longer than ${MAX_PATH_LENGTH} characters`)
  if (path.includes('\0') || !path.isWellFormed()) throw refuse('holds a NUL or a broken character')
  if (/^([/\\]|[a-z]:[/\\]|~(\/|$))/i.test(path)) {
    throw refuse('is absolute, and could lead outside the workspace')
  }
  if (path.split(/[/\\]/).includes('..')) {
    throw refuse('uses ".." traversal, which could lead outside the workspace')
  }
  const parts = path.split('/').filter((part) => part !== '' && part !== '.')
  return { relative: parts.join('/') || '.', absolute: join(root, ...parts) }
}

/** Gives the file or folder at a path, if any. Refuses a symlink anywhere on the way, and special files. */
export async function inspectPath(root: string, { relative }: WorkspacePath): Promise<Stats | undefined> {
  let stats: Stats | undefined
  let walked = ''
  for (const part of relative.split('/')) {
    if (stats?.isFile()) throw refusal('path', `${quoted(walked)} is a file, so nothing can be inside it.`)
    walked = join(walked, part)
    stats = await lstatIfPresent(join(root, walked))
    if (!stats) return undefined
    if (stats.isSymbolicLink()) {
      throw refusal(
        'path',
        `${quoted(walked)} is a symlink, and a symbolic link could lead outside the workspace.`,
        'Use the real path of a file in the workspace.',
      )
    }
    if (!stats.isFile() && !stats.isDirectory()) {
      throw refusal(
        'path',
        `${quoted(walked)} is a special file (a pipe, socket or device), not a regular file.`,
      )
    }
  }
  return stats
}

export async function lstatIfPresent(absolute: string): Promise<Stats | undefined> {
  try {
    return await lstat(absolute)
  } catch (error) {
    if (systemCodeOf(error) === 'ENOENT') return undefined
    throw error
  }
}
