import { resolve } from 'node:path'
import { z } from 'zod'
import { bashCommandTool } from './commands/bash-command.ts'
import { type CommandRules, commandRulesSchema } from './commands/rules.ts'
import { editFileTool } from './files/edit-file.ts'
import { readFileTool } from './files/read-file.ts'
import { writeFileTool } from './files/write-file.ts'
import type { WorkspaceTool } from './tool.ts'

export type { CommandRules, WorkspaceTool }

export interface FileSystemToolsOptions {
  /** Created on first use. The default is `./workspace`, not the project folder, which holds secrets and policies. */
  readonly rootDir?: string
  /** How long a command may run. */
  readonly timeoutMs?: number
  /** The most text in a page of a file, and in each output stream of a command. */
  readonly maxOutputBytes?: number
  /** Names of commands that have built-in rules, or rules of your own. Replaces the default list. */
  readonly allowedBashCommands?: readonly (string | CommandRules)[]
}

const optionsSchema = z.strictObject({
  rootDir: z.string().min(1).default('workspace'),
  timeoutMs: z.int32().positive().default(10_000),
  maxOutputBytes: z.int32().positive().default(64_000),
  allowedBashCommands: z.array(z.union([z.string(), commandRulesSchema])).optional(),
})

/** Gives `read_file`, `write_file`, `edit_file` and a read-only `bash_command`, all confined to one folder. */
export function createFileSystemTools(options: FileSystemToolsOptions = {}): WorkspaceTool[] {
  const parsed = optionsSchema.safeParse(options)
  if (!parsed.success) {
    throw new Error(`Invalid options for createFileSystemTools:\n${z.prettifyError(parsed.error)}`)
  }
  const { allowedBashCommands, rootDir, ...limits } = parsed.data
  const settings = { ...limits, rootDir: resolve(rootDir) }
  return [
    readFileTool(settings),
    writeFileTool(settings),
    editFileTool(settings),
    bashCommandTool(settings, allowedBashCommands),
  ]
}
