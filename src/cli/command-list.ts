import type { Command } from './command.ts'

const group = (summary: string, load: () => Promise<{ commands: readonly Command[] }>) => ({ summary, load })

/** The first word of every command. Its file is imported only when it is typed, which keeps starts quick. */
export const COMMAND_GROUPS: Readonly<Record<string, ReturnType<typeof group>>> = {
  init: group('Start a project', () => import('./commands/init.ts')),
  dev: group('Run the project, reloading on each edit', () => import('./commands/dev.ts')),
  build: group('Compile the config, tools and policies to dist/', () => import('./commands/build.ts')),
  serve: group('Run the project in production', () => import('./commands/serve.ts')),
  introspect: group('Write object files for an existing database', () => import('./commands/introspect.ts')),
  migrate: group('Create missing tables and columns', () => import('./commands/migrate.ts')),
  doctor: group('Check the project against its database', () => import('./commands/doctor.ts')),
  types: group('Write TypeScript types for the objects', () => import('./commands/types.ts')),
  'tool:create': group('Scaffold a tool and its tests', () => import('./commands/tool-create.ts')),
  call: group('Call a tool as an identity', () => import('./commands/call.ts')),
  docs: group('Write a reference page for each tool', () => import('./commands/docs.ts')),
  approvals: group('List and decide held calls', () => import('./commands/approvals.ts')),
  audit: group('Read, verify and undo recorded changes', () => import('./commands/audit.ts')),
  policy: group('Try policies against recorded calls', () => import('./commands/policy.ts')),
  keys: group('Issue, list and revoke API keys', () => import('./commands/keys.ts')),
  mcp: group('Serve MCP on standard input and output', () => import('./commands/mcp.ts')),
  'mcp:config': group('Print the settings for an MCP host', () => import('./commands/mcp-config.ts')),
  agent: group('Run an agent over the tools', () => import('./commands/agent.ts')),
}

export function groupOf(commandName: string): string {
  return commandName.split(' ', 1)[0] ?? ''
}

export async function loadCommands(name: string): Promise<readonly Command[]> {
  return (await COMMAND_GROUPS[name]?.load())?.commands ?? []
}
