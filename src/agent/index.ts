export type { GraphNode, Usage } from '../contract/agent-graph.ts'
export { ToolError } from '../contract/errors.ts'
export { type AnyToolDefinition, defineTool, type ExecuteTool, type ToolContext } from '../contract/tool.ts'
export {
  type CommandRules,
  createFileSystemTools,
  type FileSystemToolsOptions,
  type WorkspaceTool,
} from '../workspace/index.ts'
export { Agent, type AgentGraph, type AgentStream } from './agent.ts'
export { AgentError, type AgentErrorCode } from './errors.ts'
export { toMermaid } from './mermaid.ts'
export type { AgentModel, ModelSettings } from './model.ts'
export type { AgentOptions, RunOptions } from './options.ts'
export type { AgentCall, AgentEvent, AgentResult, AgentStep } from './result.ts'
export type { AgentState } from './state.ts'
