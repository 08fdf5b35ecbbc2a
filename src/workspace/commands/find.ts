import { refusal } from '../refusal.ts'
import { checkOperand, checkOperands } from './operands.ts'
import { type CommandHandler, flagNotAllowed, missingValue } from './rules.ts'
import { runProgram } from './run-program.ts'
import { flagList } from './text-commands.ts'

const ALONE = flagList(
  '( ) ! -a -and -depth -empty -false -ls -not -o -or -print -print0 -prune -quit -true -xdev',
)
const WITH_VALUE =
  flagList(`-amin -atime -cmin -ctime -iname -ipath -iregex -links -maxdepth -mindepth -mmin -mtime
  -name -newer -newermt -path -perm -printf -regex -regextype -size -type -wholename`)

/** `find` has a grammar of its own: starting points, then an expression. */
export const find: CommandHandler = async (args, workspace) => {
  const firstTerm = args.findIndex(({ text }) => /^(-|[(!]$)/.test(text))
  const pathCount = firstTerm < 0 ? args.length : firstTerm
  const terms = args.slice(pathCount).map(({ text }) => text)

  const expression: string[] = []
  for (let term = terms.shift(); term !== undefined; term = terms.shift()) {
    expression.push(term)
    if (ALONE.includes(term)) continue
    if (!WITH_VALUE.includes(term)) throw flagNotAllowed('find', term, [...ALONE, ...WITH_VALUE])
    const value = terms.shift()
    if (value === undefined) throw missingValue('find', term)
    if (term === '-printf' && /%[^A-Za-z%]*Y/.test(value)) throw followsLinks()
    expression.push(term === '-newer' ? await checkOperand(workspace.root, value) : value)
  }

  const paths = pathCount === 0 ? ['.'] : await checkOperands(workspace.root, args.slice(0, pathCount))
  return runProgram('find', [...paths, ...expression], workspace)
}

function followsLinks(): Error {
  return refusal('command', 'The format %Y is not allowed for find, since it follows symlinks.', 'Use %y.')
}
