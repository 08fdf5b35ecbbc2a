import { hash } from 'node:crypto'
import { existsSync, readFileSync } from 'node:fs'
import { join, relative, resolve } from 'node:path'
import type { EngineConfig } from '../../contract/config.ts'
import { listPolicyFiles, listToolFiles } from '../../tools/loader.ts'
import { findConfigFile } from '../../config/project-files.ts'

export const BUILT = {
  tools: 'dist/tools',
  policies: 'dist/policies',
  /** The config, and code that several files share. */
  shared: 'dist/weave',
  config: 'dist/weave/config.js',
  record: 'dist/weave/build.json',
} as const

/** What `weave build` read, so that a later start can tell whether dist/ is current. Paths are relative. */
export interface BuildRecord {
  readonly toolsDir?: string | undefined
  readonly policiesDir?: string | undefined
  readonly hashes: Readonly<Record<string, string>>
}

export interface Build extends BuildRecord {
  readonly root: string
  readonly configFile: string
  readonly staleBecause: string | undefined
}

export function hashFile(file: string): string {
  return hash('sha256', readFileSync(file))
}

export function readBuild(root: string): Build | undefined {
  const file = join(root, BUILT.record)
  if (!existsSync(file)) return undefined
  const record = JSON.parse(readFileSync(file, 'utf8')) as BuildRecord
  return { ...record, root, configFile: join(root, BUILT.config), staleBecause: firstChange(root, record) }
}

function firstChange(root: string, { toolsDir, policiesDir, hashes }: BuildRecord): string | undefined {
  // A deployment may hold dist/ without the sources.
  const configFile = findConfigFile(root)
  if (!configFile) return undefined
  for (const [path, built] of Object.entries(hashes)) {
    if (!existsSync(join(root, path))) return `${path} is gone`
    if (hashFile(join(root, path)) !== built) return `${path} has changed`
  }
  const added = [
    configFile,
    ...(toolsDir ? listToolFiles(join(root, toolsDir), []) : []),
    ...(policiesDir ? listPolicyFiles(join(root, policiesDir), []) : []),
  ].find((file) => !Object.hasOwn(hashes, relative(root, file)))
  return added && `${relative(root, added)} is new`
}

export function pointAtBuild(config: EngineConfig, { root, toolsDir, policiesDir }: Build): EngineConfig {
  return moveFolders(config, root, [
    [toolsDir, BUILT.tools],
    [policiesDir, BUILT.policies],
  ])
}

/** Points a config that names dist/tools back at the sources, for when the build is not used. */
export function pointAtSources(config: EngineConfig, root: string): EngineConfig {
  const back = (name: 'tools' | 'policies'): Move => [
    BUILT[name],
    existsSync(join(root, name)) ? name : undefined,
  ]
  return moveFolders(config, root, [back('tools'), back('policies')])
}

type Move = readonly [from: string | undefined, to: string | undefined]

/** The config is not validated yet, so a value that is not a folder name is left for validation to report. */
function moveFolders(
  config: EngineConfig,
  root: string,
  [toolsMove, policiesMove]: readonly [Move, Move],
): EngineConfig {
  const schemaDir = typeof config.schemaDir === 'string' ? config.schemaDir : '.'
  const moved = (folder: unknown, [from, to]: Move) =>
    from &&
    to &&
    typeof folder === 'string' &&
    resolve(root, schemaDir, folder) === resolve(root, from) &&
    resolve(root, to)
  const toolsDir = moved(config.tools?.toolsDir, toolsMove)
  const policies = moved(config.tools?.guardrails?.policies, policiesMove)
  if (!toolsDir && !policies) return config
  return {
    ...config,
    tools: {
      ...config.tools,
      ...(toolsDir && { toolsDir }),
      ...(policies && { guardrails: { ...config.tools?.guardrails, policies } }),
    },
  }
}
