import { hash, randomUUID } from 'node:crypto'
import { constants, type Stats } from 'node:fs'
import { access, type FileHandle, mkdir, open, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { z } from 'zod'
import { inspectPath, type WorkspacePath } from '../paths.ts'
import { quoted, refusal, systemCodeOf } from '../refusal.ts'
import type { Workspace } from '../tool.ts'
import { identifyFile, openFile } from './text-file.ts'

const MAX_FILE_MIB = 32

export const expectedHashSchema = z
  .string()
  .optional()
  .describe('The hash that you last saw; the call is refused if the file has changed since')

/** The last queued change for each file, shared by every set of tools in the process. */
const queues = new Map<string, Promise<unknown>>()

/** Atomically replaces a file with the result of `change`. Changes to the same file run one at a time. */
export function changeFile(
  workspace: Workspace,
  path: WorkspacePath,
  expectedHash: string | undefined,
  change: (current: Buffer | undefined) => Buffer,
) {
  return queueForFile(path, async () => {
    const current = await readCurrent(workspace.root, path)
    if (expectedHash !== undefined && expectedHash !== (current && hashOf(current.bytes))) {
      throw stale(
        path,
        current ? 'its hash is no longer expected_hash' : 'it does not exist, so it has no hash',
      )
    }
    const bytes = change(current?.bytes)
    refuseTooLarge(bytes.length, path)
    if (!current?.bytes.equals(bytes)) await replaceAtomically(workspace, path, bytes, current?.stats)
    return { ...identifyFile(path, hashOf(bytes)), bytes: bytes.length, created: !current }
  })
}

export function refuseTooLarge(bytes: number, { relative }: WorkspacePath): void {
  if (bytes <= MAX_FILE_MIB * 2 ** 20) return
  throw refusal('tooLarge', `${quoted(relative)} is too large to change: the limit is ${MAX_FILE_MIB} MiB.`)
}

async function queueForFile<T>(path: WorkspacePath, work: () => Promise<T>): Promise<T> {
  // Some file systems ignore case and Unicode normalization in names.
  const key = path.absolute.normalize().toLowerCase()
  const turn = (queues.get(key) ?? Promise.resolve()).then(work, work)
  queues.set(key, turn)
  try {
    return await turn
  } finally {
    if (queues.get(key) === turn) queues.delete(key)
  }
}

async function readCurrent(root: string, path: WorkspacePath) {
  await using file = await openFile(root, path)
  if (!file) return undefined
  const stats = await file.stat()
  refuseTooLarge(stats.size, path)
  return { stats, bytes: await file.readFile() }
}

async function replaceAtomically(
  { root, signal }: Workspace,
  path: WorkspacePath,
  bytes: Buffer,
  previous: Stats | undefined,
): Promise<void> {
  const folder = dirname(path.absolute)
  // A rename needs only the folder's permission, and would replace a read-only file.
  if (previous) await access(path.absolute, constants.W_OK)
  else await mkdir(folder, { recursive: true })

  const draftPath = join(folder, `.toolweave-${randomUUID()}.tmp`)
  const draft = await open(draftPath, 'wx', previous ? 0o600 : 0o666)
  try {
    await draft.writeFile(bytes)
    if (previous) await copyOwnerAndMode(draft, previous)
    await draft.sync()
    if (stampOf(await inspectPath(root, path)) !== stampOf(previous)) {
      throw stale(path, 'another program wrote to it just now')
    }
    signal?.throwIfAborted()
    await rename(draftPath, path.absolute)
  } finally {
    await draft.close()
    await rm(draftPath, { force: true })
  }
}

async function copyOwnerAndMode(draft: FileHandle, { uid, gid, mode }: Stats): Promise<void> {
  await draft.chown(uid, gid).catch((error: unknown) => {
    // Only root may change a file's owner.
    if (systemCodeOf(error) !== 'EPERM') throw error
  })
  // Set the mode after the owner, because changing the owner clears the set-id bits.
  await draft.chmod(mode & 0o7777)
}

function stampOf(stats: Stats | undefined): string | undefined {
  return stats && `${stats.ino} ${stats.size} ${stats.mtimeMs}`
}

function hashOf(bytes: Buffer): string {
  return hash('sha256', bytes)
}

function stale({ relative }: WorkspacePath, why: string): Error {
  return refusal(
    'stale',
    `${quoted(relative)} has changed, and your copy is stale: ${why}. Nothing was written.`,
    'Read the file again, then repeat the change.',
  )
}
