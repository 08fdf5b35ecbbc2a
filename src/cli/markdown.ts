/** Text that shows as written, whatever Markdown or HTML it holds. Code spans are kept. */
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

export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]) =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|').replace(/\s*\n\s*/g, ' ')).join(' | ')} |`
  return [line(headings), `|${'---|'.repeat(headings.length)}`, ...rows.map(line)].join('\n')
}
