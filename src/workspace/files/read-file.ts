import { isUtf8 } from 'node:buffer'
import { createHash } from 'node:crypto'
import { z } from 'zod'
import { cutText } from '../cut-text.ts'
import { READS, type Workspace, type WorkspaceSettings, workspaceTool } from '../tool.ts'
import {
  BOM,
  filePathSchema,
  identifyFile,
  notFound,
  openFile,
  parseFilePath,
  refuseBinary,
  startsWithBom,
} from './text-file.ts'

const LF = 0x0a

const schema = z.strictObject({
  file_path: filePathSchema,
  offset: z.int().min(0).default(0).describe('Lines to skip; 0 starts at the first line'),
  limit: z.int().min(1).default(2000).describe('The most lines to return'),
})

export function readFileTool(settings: WorkspaceSettings) {
  const description =
    'Read a text file in the workspace. Gives its content, the hash of the whole file, and hasMore; ' +
    'when there is more, call again with nextOffset as offset.'
  return workspaceTool(settings, { name: 'read_file', description, schema, ...READS }, readFile)
}

async function readFile({ file_path, offset, limit }: z.infer<typeof schema>, workspace: Workspace) {
  const { root, maxOutputBytes, signal } = workspace
  const path = parseFilePath(root, file_path)
  const file = await openFile(root, path)
  if (!file) throw notFound(path)

  const hash = createHash('sha256')
  const lines = createLineWindow(offset, offset + limit, maxOutputBytes)
  let bytes = 0
  // The stream closes the file, also when the loop throws.
  for await (const chunk of file.createReadStream({ highWaterMark: 1 << 18 }) as AsyncIterable<Buffer>) {
    signal?.throwIfAborted()
    // A later chunk may begin in the middle of a character.
    if (bytes === 0 || chunk.includes(0)) refuseBinary(chunk, path)
    hash.update(chunk)
    lines.add(bytes === 0 && startsWithBom(chunk) ? chunk.subarray(BOM.length) : chunk)
    bytes += chunk.length
  }

  const { kept, totalLines } = lines.finish()
  const page = wholeLinesWithin(kept, maxOutputBytes)
  const { text: content, truncated } = cutText(page.toString(), maxOutputBytes)
  const nextOffset = offset + (truncated ? 1 : countLines(content))
  return {
    ...identifyFile(path, hash.digest('hex')),
    content,
    hasMore: truncated || nextOffset < totalLines,
    ...(nextOffset < totalLines && { nextOffset }),
    totalLines,
    bytes,
    ...(truncated && {
      truncated,
      note: 'This line is longer than a page. Search it with rg -o, or use tail -c.',
    }),
    ...(!truncated &&
      !isUtf8(page) && {
        note: 'Bytes that are not UTF-8 show as \uFFFD. edit_file leaves them as they are.',
      }),
  }
}

/** Counts all lines and keeps those from `first` up to `end`. Stops keeping them soon after `maxBytes`. */
function createLineWindow(first: number, end: number, maxBytes: number) {
  const pieces: Buffer[] = []
  let keptBytes = 0
  let line = 0
  let lineIsOpen = false
  return {
    add(chunk: Buffer): void {
      for (let start = 0; start < chunk.length;) {
        const lineEnd = chunk.indexOf(LF, start)
        lineIsOpen = lineEnd < 0
        const stop = lineIsOpen ? chunk.length : lineEnd + 1
        if (line >= first && line < end && keptBytes <= maxBytes) {
          pieces.push(chunk.subarray(start, stop))
          keptBytes += stop - start
        }
        if (!lineIsOpen) line++
        start = stop
      }
    },
    finish: () => ({ kept: Buffer.concat(pieces), totalLines: line + Number(lineIsOpen) }),
  }
}

/** The leading lines whose text fits, or the first line alone when even that does not. */
function wholeLinesWithin(bytes: Buffer, maxBytes: number): Buffer {
  let end = 0
  for (let textBytes = 0; end < bytes.length;) {
    const next = bytes.indexOf(LF, end) + 1 || bytes.length
    // Measured after decoding, because an invalid byte becomes U+FFFD, which takes three bytes.
    textBytes += Buffer.byteLength(bytes.toString('utf8', end, next))
    if (textBytes > maxBytes) return bytes.subarray(0, end || next)
    end = next
  }
  return bytes
}

function countLines(text: string): number {
  return text.split('\n').length - Number(text === '' || text.endsWith('\n'))
}
