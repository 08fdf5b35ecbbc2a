import { createRequire } from 'node:module'
import { fileURLToPath, pathToFileURL } from 'node:url'
import type { EngineConfig } from '../contract/config.ts'
import { messageOf } from '../contract/errors.ts'
import type { JsonObject } from '../contract/json.ts'
import { type Problem, StartupError, withoutProblems } from '../contract/problems.ts'
import { isObject } from '../util/json.ts'
import { installModuleHooks, isEsModule, isProjectFile, RELOAD_PARAMETER } from './module-hooks.ts'

let reloads = 0

/** Makes later imports read the project's files afresh. Packages stay loaded. */
export function forgetProjectFiles(): void {
  reloads += 1
  const { cache } = createRequire(import.meta.url)
  for (const file of Object.keys(cache)) if (isProjectFile(pathToFileURL(file).href)) delete cache[file]
}

/** Gives the exports of one of the project's files, or records why it cannot be loaded. */
export async function importFile(file: string, problems: Problem[]): Promise<JsonObject | undefined> {
  try {
    if (reloads > 0 || /\.[cm]?ts$/.test(file)) await installModuleHooks()
    const url = pathToFileURL(file)
    const exports = await (reloads > 0 ? importAgain(url) : (import(url.href) as Promise<JsonObject>))
    // CommonJS that was compiled from an ES module has its real exports one level down.
    return isObject(exports.default) && exports.default.__esModule === true ? exports.default : exports
  } catch (error) {
    if (reloads === 0 && /^Cannot find package '(toolweave|zod)'/.test(messageOf(error))) {
      // The hooks supply these two. Node remembers a failed import, so the file needs a new address too.
      forgetProjectFiles()
      return importFile(file, problems)
    }
    const cause = messageOf(error).replace(/^Transform failed with \d+ errors?:\s*/, '')
    problems.push({
      file,
      ...lineIn(file, error),
      message: `This file cannot be loaded: ${cause}`,
      fix: 'Correct the error, in this file or in what it imports.',
    })
    return undefined
  }
}

async function importAgain(url: URL): Promise<JsonObject> {
  // When Node imports a CommonJS file again, what it requires inside `module.exports = { … }` comes back empty.
  if (/\.c?js$/.test(url.pathname) && !isEsModule(url)) {
    const exports = createRequire(url)(fileURLToPath(url)) as JsonObject
    return { ...exports, default: exports }
  }
  return import(`${url.href}?${RELOAD_PARAMETER}=${reloads}`)
}

/** Gives a config file's default export, not yet checked. */
export async function importConfig(file: string): Promise<EngineConfig> {
  const exports = await withoutProblems((problems) => importFile(file, problems))
  if (isObject(exports?.default)) return exports.default
  throw new StartupError([
    { file, message: 'Its default export is not an object.', fix: 'Write `export default { … }`.' },
  ])
}

function lineIn(file: string, error: unknown): Pick<Problem, 'place'> {
  const afterName = error instanceof Error ? error.stack?.split(file)[1] : undefined
  const line = /^(?:\?[^:\s]*)?:(\d+)/.exec(afterName ?? '')?.[1]
  return line ? { place: `line ${line}` } : {}
}
