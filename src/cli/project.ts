import { CommandError } from './command-error.ts'
import { join } from 'node:path'
import { resolveSettings } from '../config/settings.ts'
import type { EngineConfig, Settings } from '../contract/config.ts'
import { type Problem, throwIfProblems } from '../contract/problems.ts'
import { importConfig } from '../tools/import-file.ts'
import { type Build, pointAtBuild, pointAtSources, readBuild } from './build/build-record.ts'
import { findConfigFile, loadEnvFile, stateFolder } from '../config/project-files.ts'
import type { Terminal } from './output/terminal.ts'

export interface CliProject {
  /** The current folder. */
  readonly root: string
  /** The config's source file, or its compiled file when a build is in use. */
  readonly configFile: string | undefined
  /** With the CLI's defaults applied, and not yet checked. */
  readonly config: EngineConfig
  readonly embedded: boolean
  /** False when neither the config nor the environment gives a database URL. */
  readonly hasUrl: boolean
  /** The build in dist/, used unless it is stale. */
  readonly build?: Build | undefined
}

interface LoadOptions {
  readonly ignoreBuild?: boolean
  /** Allows a missing config file if DATABASE_URL is set. */
  readonly configOptional?: boolean
  /** Does not fall back to the embedded database in .weave/ when no URL is given. */
  readonly requireUrl?: boolean
}

/** Reads `.env` and the config of the project in the current folder. */
export async function loadProject({
  ignoreBuild,
  requireUrl,
  configOptional,
}: LoadOptions = {}): Promise<CliProject> {
  const root = process.cwd()
  loadEnvFile(root)
  const build = ignoreBuild ? undefined : readBuild(root)
  const current = build?.staleBecause ? undefined : build
  const configFile = current?.configFile ?? findConfigFile(root)
  if (!configFile && !(configOptional && process.env.DATABASE_URL)) {
    throw new CommandError(
      `There is no weavekit.config.ts in ${root}.`,
      'Run `weave init` to start a project, or name its folder with -C.',
    )
  }
  const written = configFile ? await importConfig(configFile) : {}
  const located = current ? pointAtBuild(written, current) : pointAtSources(written, root)
  const givenUrl = written.databaseUrl || process.env.DATABASE_URL || undefined
  const databaseUrl = givenUrl ?? (requireUrl ? undefined : `pglite:${join(stateFolder(root), 'db')}`)
  return {
    root,
    configFile,
    config: { ...located, databaseUrl },
    embedded: String(databaseUrl).startsWith('pglite:'),
    hasUrl: givenUrl !== undefined,
    build,
  }
}

/** Without this notice, a lost DATABASE_URL would silently send writes to a new, empty database. */
export function warnIfEmbedded({ embedded, hasUrl, config }: CliProject, terminal: Terminal): void {
  if (!embedded) return
  const which = hasUrl ? config.databaseUrl : 'in .weave/db, because DATABASE_URL is not set'
  terminal.warn(`Using the embedded database ${which}.`)
}

export function settingsOf(project: CliProject): Settings {
  const problems: Problem[] = []
  const settings = resolveSettings(project.config, problems)
  throwIfProblems(problems)
  return settings
}
