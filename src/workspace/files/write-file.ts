import { isUtf8 } from 'node:buffer'
import { z } from 'zod'
import type { WorkspacePath } from '../paths.ts'
import { quoted, refusal } from '../refusal.ts'
import { type WorkspaceSettings, WRITES, workspaceTool } from '../tool.ts'
import { changeFile, expectedHashSchema, refuseTooLarge } from './change-file.ts'
import { carryLineEnds } from './line-ends.ts'
import { filePathSchema, isBinary, parseFilePath, startsWithBom, textSchema } from './text-file.ts'

const schema = z.strictObject({
  file_path: filePathSchema,
  content: textSchema.describe('The whole new text of the file'),
  expected_hash: expectedHashSchema,
})

export function writeFileTool(settings: WorkspaceSettings) {
  const description =
    'Create a text file in the workspace, with any missing folders, or replace all of an existing one. ' +
    'To change a part, use edit_file.'
  return workspaceTool(
    settings,
    { name: 'write_file', description, schema, ...WRITES },
    ({ file_path, content, expected_hash }, workspace) => {
      const path = parseFilePath(workspace.root, file_path)
      refuseTooLarge(content.length, path)
      return changeFile(workspace, path, expected_hash, (current) =>
        Buffer.from(current && !isBinary(current) ? inStyleOf(current, content, path) : content),
      )
    },
  )
}

/** Models write LF and no BOM regardless of what they read, so restore the file's line ends and BOM. */
function inStyleOf(current: Buffer, content: string, { relative }: WorkspacePath): string {
  if (content.includes('\uFFFD') && !isUtf8(current)) {
    throw refusal(
      'notText',
      `${quoted(relative)} holds bytes that are not UTF-8, and writing \uFFFD in their place would lose them.`,
      'Use edit_file, which leaves them as they are.',
    )
  }
  const text = startsWithBom(current) && !content.startsWith('\uFEFF') ? `\uFEFF${content}` : content
  return content.includes('\r\n') ? text : carryLineEnds(current.toString(), text, '\n')
}
