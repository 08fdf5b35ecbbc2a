import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { findConfigFile, loadEnvFile } from '../config/project-files.ts'
import type { EngineConfig, JobHandlers } from '../contract/config.ts'
import type { Row } from '../contract/data.ts'
import type { Policy } from '../contract/policy.ts'
import type { AnyToolDefinition } from '../contract/tool.ts'
import { importConfig } from '../tools/import-file.ts'

/** Rows by object name. */
export type TestRows = Readonly<Record<string, readonly Row[]>>

export interface TestEngineOptions {
  /** A folder whose config and `.env` are loaded. */
  readonly project?: string | URL
  /** Overrides the project's config key by key. `tools`, `guardrails` and `subsystems` are merged, not replaced. */
  readonly config?: Omit<EngineConfig, 'databaseUrl'>
  readonly tools?: readonly AnyToolDefinition[]
  /** Replaces the project's policies. */
  readonly policies?: readonly Policy[]
  /** The job handlers to run. The project's own handlers are replaced with ones that do nothing. */
  readonly jobs?: JobHandlers
  /** Runs before the objects' missing tables are created. */
  readonly sql?: string
  readonly rows?: TestRows
}

export async function testConfig({
  project,
  config,
  policies,
  jobs,
}: TestEngineOptions): Promise<EngineConfig> {
  const own = project === undefined ? {} : await isolatedProject(project)
  // Merged, so that overriding one `tools` setting does not drop the project's policies and let tests pass without
  // them.
  const guardrails = { ...own.tools?.guardrails, ...config?.tools?.guardrails }
  const base = {
    ...own,
    ...config,
    tools: { ...own.tools, ...config?.tools, guardrails },
    subsystems: { ...own.subsystems, ...config?.subsystems },
  }
  return {
    ...base,
    databaseUrl: 'pglite:memory',
    tools: {
      ...base.tools,
      guardrails: { rateLimit: false, ...base.tools?.guardrails, ...(policies && { policies }) },
      jobs: { ...base.tools?.jobs, ...jobs },
    },
    subsystems: { ...base.subsystems, audit: { ...base.subsystems?.audit, enabled: true, replay: true } },
  }
}

/** The project's config without the settings that reach external services or need secrets. */
async function isolatedProject(project: string | URL): Promise<EngineConfig> {
  const root = resolve(project instanceof URL ? fileURLToPath(project) : project)
  const file = findConfigFile(root)
  if (!file) throw new Error(`There is no weavekit.config.ts in ${root}.`)
  loadEnvFile(root)
  const { auth, database, systemSchema, tools = {}, ...config } = await importConfig(file)
  const { backend, notify, ...approvals } = tools.approvals ?? {}
  const jobs = Object.fromEntries(Object.keys(tools.jobs ?? {}).map((name) => [name, () => {}]))
  return {
    ...config,
    schemaDir: resolve(root, config.schemaDir ?? '.'),
    tools: { ...tools, guardrails: { ...tools.guardrails, rateLimit: false }, approvals, jobs },
  }
}
