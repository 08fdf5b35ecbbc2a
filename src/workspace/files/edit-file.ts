import { z } from 'zod'
import type { WorkspacePath } from '../paths.ts'
import { quoted, refusal } from '../refusal.ts'
import { type WorkspaceSettings, WRITES, workspaceTool } from '../tool.ts'
import { changeFile, expectedHashSchema, refuseTooLarge } from './change-file.ts'
import { carryLineEnds, withLf } from './line-ends.ts'
import { filePathSchema, notFound, parseFilePath, refuseBinary, textSchema } from './text-file.ts'

const schema = z.strictObject({
  file_path: filePathSchema,
  old_string: textSchema.min(1, 'Must not be empty').describe('The exact text to replace'),
  new_string: textSchema.describe('The text to put in its place'),
  replace_all: z.boolean().default(false).describe('Replace every match; otherwise there must be just one'),
  expected_hash: expectedHashSchema,
})

type Edit = z.infer<typeof schema>

export function editFileTool(settings: WorkspaceSettings) {
  const description =
    'Replace exact text in a workspace file. old_string must match once, unless replace_all is set. ' +
    'LF matches CRLF, and the file keeps its own line ends.'
  return workspaceTool(
    settings,
    { name: 'edit_file', description, schema, ...WRITES },
    async (edit, workspace) => {
      const path = parseFilePath(workspace.root, edit.file_path)
      let replacements = 0
      const file = await changeFile(workspace, path, edit.expected_hash, (current) => {
        if (!current) throw notFound(path)
        refuseBinary(current, path)
        const edited = applyEdit(current.toString('latin1'), edit, path)
        replacements = edited.replacements
        return Buffer.from(edited.text, 'latin1')
      })
      return { ...file, replacements }
    },
  )
}

/** Works on strings with one character per byte, so that bytes which are not valid UTF-8 are preserved. */
function applyEdit(file: string, edit: Edit, path: WorkspacePath) {
  const search = Buffer.from(edit.old_string).toString('latin1')
  const replacement = Buffer.from(edit.new_string).toString('latin1')
  // If the edit changes only line ends, apply it exactly, without normalizing them.
  const literal = search !== replacement && search.replaceAll('\r', '') === replacement.replaceAll('\r', '')
  const [haystack, needle] = literal ? [file, search] : [withLf(file), withLf(search)]
  const first = findFirst(haystack, needle, edit.replace_all, path)
  const placeInFile = literal ? (index: number) => index : createIndexMapper(file)
  const lineEndAt = createLineEndFinder(file)

  let text = ''
  let copied = 0
  let replacements = 0
  for (let at = first; at >= 0; at = haystack.indexOf(needle, at + needle.length)) {
    const start = placeInFile(at)
    const end = placeInFile(at + needle.length)
    const lineEnd = literal || !replacement.includes('\n') ? undefined : lineEndAt(start)
    text += file.slice(copied, start)
    text += lineEnd ? carryLineEnds(file.slice(start, end), replacement, lineEnd) : replacement
    refuseTooLarge(text.length, path)
    copied = end
    replacements++
  }
  return { text: text + file.slice(copied), replacements }
}

function findFirst(haystack: string, needle: string, many: boolean, { relative }: WorkspacePath): number {
  const first = haystack.indexOf(needle)
  if (first < 0) {
    throw refusal(
      'match',
      `No match: old_string was not found in ${quoted(relative)}.`,
      'Read the file again and copy the text exactly, with its indentation.',
    )
  }
  // Search from the next byte, because overlapping matches are ambiguous too.
  const second = many ? -1 : haystack.indexOf(needle, first + 1)
  if (second < 0) return first
  const lineOf = (index: number) => haystack.slice(0, index).split('\n').length
  throw refusal(
    'match',
    `old_string is ambiguous: it matches more than once in ${quoted(relative)}, ` +
      `first at line ${lineOf(first)} and again at line ${lineOf(second)}.`,
    'Add surrounding text to make it unique, or set replace_all.',
  )
}

/** Maps an index in `withLf(file)` to the index in `file`. Call it with increasing indexes. */
function createIndexMapper(file: string): (index: number) => number {
  let dropped = 0
  let nextCrlf = file.indexOf('\r\n')
  return (index) => {
    while (nextCrlf >= 0 && nextCrlf - dropped < index) {
      dropped++
      nextCrlf = file.indexOf('\r\n', nextCrlf + 2)
    }
    return index + dropped
  }
}

/**
 * Finds the line end (LF or CRLF) of the line at an index, or of the previous line if the last line has none. Call it
 * with increasing indexes.
 */
function createLineEndFinder(file: string): (index: number) => string | undefined {
  const lastLf = file.lastIndexOf('\n')
  let lf = -1
  return (index) => {
    if (lastLf < 0) return undefined
    if (lf < index) lf = index > lastLf ? lastLf : file.indexOf('\n', index)
    return file[lf - 1] === '\r' ? '\r\n' : '\n'
  }
}
