import type { Change } from '../../contract/data.ts'

// Stored text could otherwise move the cursor, reorder or hide characters, and so forge what an approver reads.
// The joiners U+200C and U+200D stay: scripts and emoji need them.
const UNSAFE = /(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu
const MAX_CELL_LENGTH = 80

const unicodeEscape = (character: string) =>
  character
    .split('')
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .join('')

/** Makes text safe to show within one line. */
export function escapeText(text: string): string {
  return text.replace(UNSAFE, (character) => (character === '\n' ? '\\n' : unicodeEscape(character)))
}

export function escapeLines(text: string): string {
  return text.split('\n').map(escapeText).join('\n')
}

/** JSON that parses to the same value, and is safe to show. */
export function safeJson(value: unknown, indent?: number): string {
  return escapeLines(JSON.stringify(value, null, indent) ?? 'null')
}

/** A value within one line: a string as it is, anything else as JSON. */
function renderValue(value: unknown): string {
  return typeof value === 'string' ? escapeText(value) : safeJson(value)
}

/** Aligned columns under their headings. A missing value shows as `-`, and a very long one is cut. */
export function renderTable(headings: readonly string[], rows: readonly (readonly unknown[])[]): string {
  const lines = [headings, ...rows].map((row) => row.map(renderCell))
  const widths = headings.map((_, column) =>
    lines.reduce((width, line) => Math.max(width, line[column]?.length ?? 0), 0),
  )
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n')
}

function renderCell(value: unknown): string {
  const text = value === undefined || value === null ? '-' : renderValue(value)
  return text.length > MAX_CELL_LENGTH ? `${text.slice(0, MAX_CELL_LENGTH - 1).toWellFormed()}…` : text
}

/** Each changed row, with a line for each field that differs. Nothing is cut. */
export function renderChanges(changes: readonly Change[]): string {
  if (changes.length === 0) return 'No row changes.'
  return changes.flatMap((change) => [headingOf(change), ...fieldLines(change)]).join('\n')
}

function headingOf({ operation, object, id, cascade }: Change): string {
  return `${operation} ${escapeText(object)}${id === null ? '' : ` ${renderValue(id)}`}${cascade ? ' (cascade)' : ''}`
}

function fieldLines({ before, after }: Change): string[] {
  return Object.keys({ ...before, ...after }).flatMap((field) => {
    const [name, was, is] = [escapeText(field), safeJson(before?.[field]), safeJson(after?.[field])]
    if (!before) return [`  + ${name}: ${is}`]
    if (!after) return [`  - ${name}: ${was}`]
    return was === is ? [] : [`  ~ ${name}: ${was} -> ${is}`]
  })
}
