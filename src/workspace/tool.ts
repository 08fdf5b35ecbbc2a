import { mkdirSync, realpathSync } from 'node:fs'
import { z } from 'zod'
import { ToolError } from '../contract/errors.ts'
import type { ToolOptions } from '../contract/tool.ts'
import { explainSystemError } from './refusal.ts'

export interface WorkspaceSettings {
  readonly rootDir: string
  readonly timeoutMs: number
  readonly maxOutputBytes: number
}

export interface Workspace extends Omit<WorkspaceSettings, 'rootDir'> {
  /** The real path of the root, which exists. */
  readonly root: string
  readonly signal: AbortSignal | undefined
}

/** A tool in the `schema`/`execute` spelling. It checks its own arguments, so it can be called directly. */
export interface WorkspaceTool<Result = unknown> extends ToolOptions {
  readonly schema: z.ZodType
  execute(args: unknown, ctx?: { readonly signal?: AbortSignal }): Promise<Result>
}

export const READS = {
  requiredScope: 'records:read',
  annotations: { readOnlyHint: true, openWorldHint: false },
} as const

export const WRITES = {
  requiredScope: 'records:write',
  undoable: false,
  annotations: { readOnlyHint: false, destructiveHint: true, openWorldHint: false },
} as const

export function workspaceTool<Args, Result>(
  { rootDir, ...limits }: WorkspaceSettings,
  definition: ToolOptions & { readonly schema: z.ZodType<Args> },
  run: (args: Args, workspace: Workspace) => Promise<Result>,
): WorkspaceTool<Result> {
  return {
    ...definition,
    async execute(args, ctx) {
      const parsed = definition.schema.safeParse(args)
      if (!parsed.success) {
        throw new ToolError(`Invalid arguments for ${definition.name}:\n${z.prettifyError(parsed.error)}`, {
          code: 'tool.invalidArguments',
        })
      }
      ctx?.signal?.throwIfAborted()
      try {
        // Synchronous, so that parallel calls reach a file's queue in the order that they were made.
        mkdirSync(rootDir, { recursive: true })
        return await run(parsed.data, { ...limits, root: realpathSync(rootDir), signal: ctx?.signal })
      } catch (error) {
        throw explainSystemError(error)
      }
    },
  }
}
