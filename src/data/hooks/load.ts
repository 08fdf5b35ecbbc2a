import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import type { ScriptConfig } from '../../contract/config.ts'
import { messageOf } from '../../contract/errors.ts'
import type { Log } from '../../contract/log.ts'
import type { Problem } from '../../contract/problems.ts'
import { suggestName } from '../../util/suggest-name.ts'
import type { HookName, HookRunner } from './hook-runner.ts'
import { runModule } from './run-module.ts'
import { createHookRunner, type HookModule } from './runner.ts'
import type { HookSource, Sandbox } from './sandbox.ts'

export interface HookOptions {
  readonly schemaDir: string
  /** Each object with the path of its schema.json. */
  readonly objects: readonly { readonly name: string; readonly file: string }[]
  readonly script: ScriptConfig
  readonly log: Log
}

const HOOK_NAMES: readonly string[] = [
  'beforeCreate',
  'afterCreate',
  'beforeUpdate',
  'afterUpdate',
  'beforeDelete',
  'afterDelete',
] satisfies HookName[]

const HOOK_FILE = 'server.js'
const MISNAMED_FILES = ['server.ts', 'server.mjs', 'server.cjs']
const MIB = 2 ** 20

const NO_HOOKS: HookRunner = { has: () => false, run: async (_hook, { data }) => data, close() {} }

/** Reads and checks every object's server.js. QuickJS is imported only if there is one to run. */
export async function loadHooks(options: HookOptions, problems: Problem[]): Promise<HookRunner> {
  const { schemaDir, script, log } = options
  const files = findHookFiles(options, problems)
  if (files.size === 0) return NO_HOOKS
  if (!script.enabled) {
    log.warn({ files: [...files.values()] }, 'These hooks do not run until subsystems.script.enabled is true')
    return NO_HOOKS
  }
  if (script.memoryBytes < 16 * MIB || script.memoryBytes > 2048 * MIB) {
    problems.push({
      file: 'weavekit.config.ts',
      place: 'subsystems.script.memoryBytes',
      message: `QuickJS needs from 16 MiB to 2 GiB, and ${script.memoryBytes} bytes is outside that.`,
      fix: `Use ${32 * MIB}, or leave it out.`,
    })
    return NO_HOOKS
  }

  const { createSandbox } = await import('./sandbox.ts')
  const sandbox = await createSandbox(script)
  const modules = new Map<string, HookModule>()
  for (const [object, file] of files) {
    try {
      const source = { file, code: (await readFile(resolve(schemaDir, file), 'utf8')).replace(/^\uFEFF/, '') }
      modules.set(object, { ...source, hooks: await listHooks(sandbox, source, problems) })
    } catch (error) {
      problems.push({ file, message: messageOf(error), fix: 'Make it a file that the server can read.' })
    }
  }
  return createHookRunner(sandbox, modules, log)
}

function findHookFiles(
  { schemaDir, objects, script }: HookOptions,
  problems: Problem[],
): Map<string, string> {
  const exists = (file: string) => existsSync(resolve(schemaDir, file))
  const files = new Map<string, string>()
  for (const { name, file: schemaFile } of objects) {
    const beside = (fileName: string) => join(dirname(schemaFile), fileName)
    if (exists(beside(HOOK_FILE))) {
      files.set(name, beside(HOOK_FILE))
      continue
    }
    const misnamed = script.enabled && MISNAMED_FILES.map(beside).find(exists)
    if (misnamed) {
      const fix = `Name it ${HOOK_FILE}, and write it as a plain JavaScript module.`
      problems.push({ file: misnamed, message: 'Hooks in a file of this name would never run.', fix })
    }
  }
  return files
}

/** Loads the module once, as each call will, so that a mistake shows at start-up and not at the first write. */
async function listHooks(sandbox: Sandbox, source: HookSource, problems: Problem[]): Promise<Set<string>> {
  const { file, code } = source
  const ending = await runModule(sandbox, source, {}, { serve: async () => null, log() {} })
  if (ending.kind !== 'done') {
    const line = ending.kind === 'fault' ? /server\.js:(\d+)/.exec(ending.stack ?? '')?.[1] : undefined
    problems.push({
      file,
      ...(line && { place: `line ${line}` }),
      message: ending.message,
      fix: 'Write a JavaScript module with no imports, such as: export function beforeUpdate(ctx) { … }',
    })
    return new Set()
  }

  const hooks = new Set<string>()
  for (const [name, type] of Object.entries(ending.value ?? {})) {
    const at = { file, place: placeOfExport(code, name) }
    if (!HOOK_NAMES.includes(name)) {
      const fix = `${suggestName(name, HOOK_NAMES)} Export each hook by its name, and nothing else.`
      problems.push({ ...at, message: `The export "${name}" is not the name of a hook.`, fix })
    } else if (type === 'function') {
      hooks.add(name)
    } else {
      problems.push({
        ...at,
        message: `"${name}" is not a function.`,
        fix: `Write: export function ${name}(ctx) { … }`,
      })
    }
  }
  return hooks
}

function placeOfExport(code: string, name: string): string {
  const lines = code.split('\n').map((line) => line.split(/[^\w$]+/))
  const exported = lines.findIndex((words) => words.includes(name) && words.includes('export'))
  const index = exported >= 0 ? exported : lines.findLastIndex((words) => words.includes(name))
  return index >= 0 ? `line ${index + 1}` : `export ${name}`
}
