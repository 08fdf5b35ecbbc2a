import { readdirSync, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { messageOf } from '../contract/errors.ts'
import type { JsonObject } from '../contract/json.ts'
import { type Problem } from '../contract/problems.ts'
import type { AnyToolDefinition } from '../contract/tool.ts'
import { isObject } from '../util/json.ts'
import { importFile } from './import-file.ts'

export interface LoadedTool {
  readonly file: string
  readonly definition: AnyToolDefinition
}

const MODULE = /\.[cm]?[jt]s$/
const SKIPPED = /^[_.]|^node_modules$|\.(d|test|spec)\.[cm]?[jt]s$/
const HELPER_FIX = 'If the file is only a helper, start its name with "_".'

/** The modules of a tools folder. Its subfolders are left to helpers. */
export function listToolFiles(dir: string, problems: Problem[]): string[] {
  return listFolder(dir, 'tools.toolsDir', problems).filter((path) => MODULE.test(path))
}

/** The modules of a policy folder and of its subfolders, as a policy passed over would allow what it forbids. */
export function listPolicyFiles(dir: string, problems: Problem[]): string[] {
  return listFolder(dir, 'tools.guardrails.policies', problems).flatMap((path) => {
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return listPolicyFiles(path, problems)
    return MODULE.test(path) ? [path] : []
  })
}

function listFolder(dir: string, setting: string, problems: Problem[]): string[] {
  const folder = resolve(dir)
  try {
    return readdirSync(folder)
      .filter((name) => !SKIPPED.test(name))
      .sort()
      .map((name) => join(folder, name))
  } catch (error) {
    const message = `This folder cannot be read: ${messageOf(error)}`
    problems.push({ file: folder, message, fix: `Create it, or correct ${setting} in the config.` })
    return []
  }
}

/** Only finds the definitions: the registry checks them. */
export async function loadTools(dir: string, problems: Problem[]): Promise<LoadedTool[]> {
  const found = await loadExports(listToolFiles(dir, problems), toolsIn, problems, {
    message: 'This file exports no tool.',
    fix: `Export { name, description, inputSchema, handler } as its default. ${HELPER_FIX}`,
  })
  return found.map(([definition, file]) => ({ file, definition: definition as AnyToolDefinition }))
}

export async function loadPolicies(
  dir: string,
  problems: Problem[],
): Promise<{ file: string; policy: unknown }[]> {
  const known = problems.length
  const found = await loadExports(listPolicyFiles(dir, problems), policiesIn, problems, {
    message: 'This file exports no policy.',
    fix: `Export { name, decide } or a list of them as its default. ${HELPER_FIX}`,
  })
  if (found.length === 0 && problems.length === known) {
    problems.push({
      file: resolve(dir),
      message: 'This policy folder holds no policy, so every call would be allowed.',
      fix: 'Add a policy file, or take tools.guardrails.policies out of the config.',
    })
  }
  return found.map(([policy, file]) => ({ file, policy }))
}

/** Each value with the first file that exports it, so that an index file adds no duplicates. */
async function loadExports(
  files: readonly string[],
  pick: (exports: JsonObject) => unknown[],
  problems: Problem[],
  whenEmpty: Omit<Problem, 'file'>,
): Promise<[unknown, string][]> {
  const found = new Map<unknown, string>()
  for (const file of files) {
    const exports = await importFile(file, problems)
    if (!exports) continue
    const values = pick(exports)
    if (values.length === 0) problems.push({ file, ...whenEmpty })
    for (const value of values) found.getOrInsert(value, file)
  }
  return [...found]
}

const hasAny = (value: unknown, keys: readonly string[]) =>
  isObject(value) && keys.some((key) => key in value)
const looksLikeTool = (value: unknown) => hasAny(value, ['handler', 'execute', 'inputSchema'])
const looksLikePolicy = (value: unknown) => hasAny(value, ['decide', 'review'])

function toolsIn(exports: JsonObject): unknown[] {
  const byDefault = defaultsIn(exports, looksLikeTool)
  return byDefault.length > 0 ? byDefault : Object.values(exports).flat().filter(looksLikeTool)
}

function policiesIn(exports: JsonObject): unknown[] {
  return [...defaultsIn(exports, looksLikePolicy), ...Object.values(exports).flat().filter(looksLikePolicy)]
}

/** A default export counts even when it is malformed, so that whoever checks it can say what is wrong. */
function defaultsIn({ default: value }: JsonObject, looksRight: (value: unknown) => boolean): unknown[] {
  if (Array.isArray(value)) return value
  if (!isObject(value)) return []
  if (looksRight(value) || 'name' in value) return [value]
  // `module.exports = { a, b }`
  return Object.values(value).flat().filter(looksRight)
}
