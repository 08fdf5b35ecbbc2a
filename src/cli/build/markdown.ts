/** Escapes Markdown and HTML, so that the text is displayed as written. Code spans are kept. */
export function prose(text: string): string {
  return text
    .replace(/\r\n?/g, '\n')
    .replace(/(?<![`\\])`[^`\n<]+`(?!`)|[\\`*<[\]#~]|\b_|_\b/g, (found) =>
      found.length > 1 ? found : `\\${found}`,
    )
}

export function code(text: string): string {
  const ticks = '`'.repeat(Math.max(0, ...(text.match(/`+/g) ?? []).map((run) => run.length)) + 1)
  return ticks.length > 1 ? `${ticks} ${text} ${ticks}` : `\`${text}\``
}

/** Pads columns as Markdown formatters do, so that formatting a page does not make it stale. */
export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const body = rows.map((row) => row.map((cell) => cell.replaceAll('|', '\\|').replace(/\s*\n\s*/g, ' ')))
  const widths = headings.map(({ length }, column) =>
    Math.max(3, length, ...body.map((row) => row[column]?.length ?? 0)),
  )
  return [headings, widths.map((width) => '-'.repeat(width)), ...body]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`)
    .join('\n')
}
