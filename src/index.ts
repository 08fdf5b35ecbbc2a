import type { EngineConfig } from './contract/config.ts'
import { withoutProblems } from './contract/problems.ts'
import type { Engine } from './engine.ts'
import type { LoadedTool } from './tools/loader.ts'

// Every tool and policy file imports this module, so the engine itself is loaded only when it is asked for.

/** Starts an engine, or throws a `StartupError` that lists everything wrong with the config and its files. */
export async function createEngine(config: EngineConfig): Promise<Engine> {
  return (await import('./engine.ts')).startEngine(config, {})
}

/** Loads every tool of a folder, or throws a `StartupError` that names each file that is wrong. */
export async function loadToolsDir(dir: string): Promise<LoadedTool[]> {
  const { loadTools } = await import('./tools/loader.ts')
  return withoutProblems((problems) => loadTools(dir, problems))
}

export type * from './contract/api-keys.ts'
export type * from './contract/approval.ts'
export type * from './contract/audit.ts'
export { defineConfig, type EngineConfig, type JobContext, type JobHandlers } from './contract/config.ts'
export type * from './contract/data.ts'
export { EngineError, type ErrorBody, type ErrorCode, isEngineError, ToolError } from './contract/errors.ts'
export type * from './contract/audit-api.ts'
export type { Executor, HostCallOptions } from './contract/executor.ts'
export type { Actor, HostActor, Principal } from './contract/identity.ts'
export type { Limits } from './contract/limits.ts'
export type { FieldDescription, ObjectDescription } from './contract/object-description.ts'
export {
  definePolicy,
  type Mask,
  type Policy,
  type PolicyContext,
  type ReviewContext,
  type Verdict,
} from './contract/policy.ts'
export { type Problem, StartupError } from './contract/problems.ts'
export {
  type AnyToolDefinition,
  type ContentBlock,
  defineTool,
  type ExecuteTool,
  type SchemaTool,
  type Tool,
  type ToolAnnotations,
  type ToolAuthMode,
  type ToolCallContext,
  type ToolContext,
  type ToolDefinition,
  type ToolResult,
} from './contract/tool.ts'
export { errorOf, errorResult, jsonResult, textResult } from './util/tool-result.ts'
export type { Engine, LoadedTool }
