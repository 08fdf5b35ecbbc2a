import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { createFileSystemTools } from '../../src/workspace/index.ts'

export const SECRET = 'canary-7f3a'

/** A root with the given files, inside a folder of the test's own that also holds `outside/secret.txt`. */
export function createWorkspace(files = {}, options = {}) {
  const base = realpathSync(mkdtempSync(join(tmpdir(), 'toolweave-workspace-')))
  onTestFinished(() => rmSync(base, { recursive: true, force: true }))
  const root = join(base, 'root')
  const at = (path) => join(root, path)
  function put(path, content) {
    mkdirSync(dirname(at(path)), { recursive: true })
    writeFileSync(at(path), content)
  }
  mkdirSync(root)
  put('../outside/secret.txt', `${SECRET}\n`)
  for (const [path, content] of Object.entries(files)) put(path, content)

  const tools = createFileSystemTools({ rootDir: root, ...options })
  const call = (name, args, ctx?): Promise<any> => tools.find((tool) => tool.name === name).execute(args, ctx)
  return {
    base,
    root,
    at,
    put,
    tools,
    call,
    bytes: (path) => readFileSync(at(path)),
    text: (path) => readFileSync(at(path), 'utf8'),
    read: (file_path, more = {}) => call('read_file', { file_path, ...more }),
    write: (file_path, content, more = {}) => call('write_file', { file_path, content, ...more }),
    edit: (file_path, old_string, new_string, more = {}) =>
      call('edit_file', { file_path, old_string, new_string, ...more }),
    run: (command) => call('bash_command', { command }),
  }
}

export function refused(code, message = /./) {
  return { name: 'ToolError', code, message: expect.stringMatching(message) }
}
