import type { Command } from './command.ts'

/** The first word of every command. Its file is imported only when it is typed, which keeps starts quick. */
export const COMMAND_GROUPS: Readonly<Record<string, string>> = {
  init: 'Start a project',
  dev: 'Run the project, reloading on each edit',
  build: 'Compile the config, tools and policies to dist/',
  serve: 'Run the project in production',
  introspect: 'Write object files for an existing database',
  migrate: 'Create missing tables and columns',
  doctor: 'Check the project against its database',
  types: 'Write TypeScript types for the objects',
  'tool:create': 'Scaffold a tool and its tests',
  call: 'Call a tool as an identity',
  docs: 'Write a reference page for each tool',
  approvals: 'List and decide held calls',
  audit: 'Read, verify and undo recorded changes',
  policy: 'Try policies against recorded calls',
  keys: 'Issue, list and revoke API keys',
  mcp: 'Serve MCP on standard input and output',
  'mcp:config': 'Print the settings for an MCP host',
  agent: 'Run an agent over the tools',
}

export function groupOf(commandName: string): string {
  return commandName.split(' ', 1)[0] ?? ''
}

export async function loadCommands(group: string): Promise<readonly Command[]> {
  const extension = import.meta.url.slice(import.meta.url.lastIndexOf('.'))
  const file = new URL(`./commands/${group.replace(':', '-')}${extension}`, import.meta.url)
  return ((await import(file.href)) as { commands: readonly Command[] }).commands
}
