import { extname } from 'node:path'
import { notFound, openFile, parseFilePath } from '../files/text-file.ts'
import type { WorkspacePath } from '../paths.ts'
import { quoted, refusal } from '../refusal.ts'
import type { Workspace } from '../tool.ts'
import type { CommandHandler } from './rules.ts'
import { type CommandOutput, runProgram } from './run-program.ts'

const NEEDS_MODULE = /^SyntaxError: .*(outside a module|token 'export'|await is only valid)/m

/** Only `node --version` and `node --check FILE`, neither of which runs any of the workspace's code. */
export const node: CommandHandler = async (args, workspace) => {
  const [flag, file, ...more] = args.map(({ text }) => text)
  if ((flag === '--version' || flag === '-v') && file === undefined) {
    return runProgram(process.execPath, ['--version'], workspace)
  }
  if (
    (flag !== '--check' && flag !== '-c') ||
    file === undefined ||
    file.startsWith('-') ||
    more.length > 0
  ) {
    throw refusal(
      'command',
      'node is an interpreter, and is not allowed to run code: only "node --check FILE" and "node --version" are.',
    )
  }
  const path = parseFilePath(workspace.root, file)
  const extension = extname(file)
  if (/^\.([cm]?ts|[jt]sx|json)$/.test(extension)) {
    throw refusal('command', `node --check reads only JavaScript, which ${quoted(file)} is not.`)
  }
  if (extension === '.mjs') return checkSyntax(path, 'module', workspace)
  const asScript = await checkSyntax(path, 'commonjs', workspace)
  const isModule = extension !== '.cjs' && NEEDS_MODULE.test(asScript.stderr)
  return isModule ? checkSyntax(path, 'module', workspace) : asScript
}

/** Passes the file on standard input. Given a path, Node would read package.json files above the root. */
async function checkSyntax(path: WorkspacePath, type: string, workspace: Workspace): Promise<CommandOutput> {
  await using file = await openFile(workspace.root, path)
  if (!file) throw notFound(path)
  const output = await runProgram(process.execPath, ['--check', `--input-type=${type}`], workspace, file.fd)
  return { ...output, stderr: output.stderr.replaceAll('[stdin]', () => path.relative) }
}
