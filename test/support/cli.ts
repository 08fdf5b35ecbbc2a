import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { vi } from 'vitest'
import { afterFile } from './cleanup.ts'
import { COMMAND_FLAGS } from './node-flags.ts'

export const repository = fileURLToPath(new URL('../..', import.meta.url))

interface Options {
  cwd: string
  env?: Record<string, string | undefined>
  input?: string
}

/** Writes files under a folder. A value that is no string is written as JSON. */
export function writeFiles(root: string, files: Record<string, unknown>): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true })
    writeFileSync(join(root, path), typeof content === 'string' ? content : JSON.stringify(content))
  }
}

/** A temporary folder with these files, removed after the test file. */
export function createProject(files: Record<string, unknown> = {}): string {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'weave-')))
  afterFile(() => rmSync(root, { recursive: true, force: true }))
  writeFiles(root, files)
  return root
}

/** Starts the built command. It is stopped after the test file at the latest. */
export function startWeave(args: string[], { cwd, env }: Options) {
  const child = spawn(process.execPath, [...COMMAND_FLAGS, join(repository, 'dist/cli/main.js'), ...args], {
    cwd,
    env: {
      ...process.env,
      DATABASE_URL: undefined,
      NODE_COMPILE_CACHE: join(repository, 'node_modules/.cache/node'),
      ...env,
    },
  })
  const output = { stdout: '', stderr: '' }
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text))
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text))
  child.stdin.on('error', () => {})
  const ended = once(child, 'close').then(([code]) => ({ code: code as number | null, ...output }))
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => (child.kill(signal), ended)
  afterFile(stop)

  /** Waits for output that matches, on either stream. */
  async function waitFor(pattern: RegExp): Promise<RegExpExecArray> {
    const find = () => pattern.exec(output.stdout) ?? pattern.exec(output.stderr)
    await Promise.race([ended, vi.waitUntil(find, { timeout: 90_000, interval: 20 }).catch(() => {})])
    const match = find()
    if (!match) throw new Error(`No output matched ${pattern}:\n${output.stdout}\n${output.stderr}`)
    return match
  }
  const clearOutput = () => Object.assign(output, { stdout: '', stderr: '' })
  return { child, output, ended, stop, waitFor, clearOutput }
}

/** Runs the built command to its end. */
export function weave(args: string[], options: Options) {
  const { child, ended } = startWeave(args, options)
  child.stdin.end(options.input)
  return ended
}
