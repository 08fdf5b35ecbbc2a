import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import picomatch from 'picomatch'
import { inspectPath, parsePath } from '../paths.ts'
import { quoted, refusal } from '../refusal.ts'
import type { Word } from './words.ts'

const MAX_GLOB_MATCHES = 5_000
const MAX_GLOB_FOLDERS = 20_000
/** Glob matching backtracks: each extra star multiplies the worst case by the length of the name. */
const MAX_STARS = 3
const SHELL_GLOB = { nobrace: true, noextglob: true, nonegate: true, posix: true }

/** Checks a path that a command will read, and rewrites it so that no program can mistake it for an option. */
export async function checkOperand(root: string, path: string): Promise<string> {
  await inspectPath(root, parsePath(root, path))
  return /^[-+!(),]/.test(path) ? `./${path}` : path
}

/** Expands unquoted globs, and checks every path. As in a shell, a glob that matches nothing stays as it is. */
export async function checkOperands(root: string, words: readonly Word[]): Promise<string[]> {
  const paths: string[] = []
  for (const { text, glob } of words) {
    const literal = await checkOperand(root, text)
    const matches = glob ? await expandGlob(root, glob) : []
    if (matches.length === 0) paths.push(literal)
    for (const match of matches) paths.push(await checkOperand(root, match))
    if (paths.length > MAX_GLOB_MATCHES) throw tooWide(text)
  }
  return paths
}

/** Expands a glob by listing folders from the root, so it never enters or returns a symlink or a special file. */
async function expandGlob(root: string, glob: string): Promise<string[]> {
  const segments = glob.split('/').filter((segment) => segment !== '' && segment !== '.')
  if (segments.some((segment) => segment.split(/\*+/).length > MAX_STARS + 1)) {
    const message = `${quoted(glob)} has more than ${MAX_STARS} stars in one name.`
    throw refusal('command', message, 'Use find -name, which takes any pattern.')
  }
  const matchers = segments.map((segment) => picomatch(segment, SHELL_GLOB))
  const onlyFolders = glob.endsWith('/')
  const matches = new Set<string>()
  let folders = 0

  async function visit(folder: string, depth: number): Promise<void> {
    if (++folders > MAX_GLOB_FOLDERS || matches.size > MAX_GLOB_MATCHES) throw tooWide(glob)
    const isLast = depth === segments.length - 1
    const anyDepth = segments[depth] === '**'
    if (anyDepth && !isLast) await visit(folder, depth + 1)
    for (const entry of await readdir(join(root, folder), { withFileTypes: true })) {
      if (!matchers[depth]?.(entry.name)) continue
      const path = folder + entry.name
      if (isLast && entry.isFile() && !onlyFolders) matches.add(path)
      if (!entry.isDirectory()) continue
      if (isLast) matches.add(onlyFolders ? `${path}/` : path)
      if (anyDepth || !isLast) await visit(`${path}/`, anyDepth ? depth : depth + 1)
    }
  }

  await visit(glob.startsWith('./') ? './' : '', 0)
  return [...matches].sort()
}

function tooWide(glob: string): Error {
  return refusal(
    'tooLarge',
    `${quoted(glob)} is too wide: a command takes ${MAX_GLOB_MATCHES} paths, from ${MAX_GLOB_FOLDERS} folders.`,
    'Name a folder, and let rg --glob or find -name choose the files.',
  )
}
