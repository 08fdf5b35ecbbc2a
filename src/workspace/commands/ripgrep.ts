import { join } from 'node:path'
import { lstatIfPresent } from '../paths.ts'
import { type BuiltInRules, type CommandHandler, checkArguments } from './rules.ts'
import { runProgram } from './run-program.ts'
import { flagList } from './text-commands.ts'

const RULES: BuiltInRules = {
  name: 'rg',
  flags:
    flagList(`-. -0 -F -H -I -N -P -S -U -a -b -c -i -l -n -o -q -s -u -v -w -x --byte-offset --case-sensitive
    --column --count --count-matches --crlf --files --files-with-matches --files-without-match --fixed-strings
    --heading --hidden --ignore-case --invert-match --json --line-number --line-regexp --max-columns-preview
    --multiline --multiline-dotall --no-filename --no-heading --no-ignore --no-line-number --no-messages --null
    --only-matching --pcre2 --quiet --smart-case --stats --text --trim --type-list --unrestricted --version
    --vimgrep --with-filename --word-regexp`),
  valueFlags: flagList(`-A -B -C -E -M -T -d -e -g -m -r -t --after-context --before-context --color --context
    --encoding --glob --iglob --max-columns --max-count --max-depth --max-filesize --regexp --replace --sort
    --sortr --type --type-not`),
  pathFlags: flagList('-f --file'),
  textOperands: 1,
  patternFlags: flagList('-e -f --regexp --file --files'),
  // By default, ripgrep would open the ignore files of every parent folder, and follow those that are symlinks.
  always: ['--no-config', '--no-ignore', '--sort=path'],
}

/** Runs the ripgrep that is installed with this package, with the root's own ignore files and no others. */
export const ripgrep: CommandHandler = async (args, workspace) => {
  const { argv, uses } = await checkArguments(RULES, args, workspace.root)
  const ignoreFiles = uses(['-u', '--unrestricted', '--no-ignore'])
    ? []
    : ['.gitignore', '.ignore', '.rgignore']
  const ignoreFlags: string[] = []
  for (const name of ignoreFiles) {
    const stats = await lstatIfPresent(join(workspace.root, name))
    if (stats?.isFile()) ignoreFlags.push(`--ignore-file=${name}`)
  }
  const { rgPath } = await import('@vscode/ripgrep')
  return runProgram(rgPath, [...ignoreFlags, ...argv], workspace)
}
