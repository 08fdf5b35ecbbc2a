export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`
}

/** For text from the catalog. Values from callers are always bound. */
export function quoteText(text: string): string {
  const quoted = `'${text.replaceAll("'", "''")}'`
  return text.includes('\\') ? `E${quoted.replaceAll('\\', '\\\\')}` : quoted
}

/** The text form of a one-dimensional array, for binding to `$1::type[]`. */
export function arrayText(items: readonly (string | null)[]): string {
  return `{${items.map((item) => (item === null ? 'NULL' : `"${item.replace(/["\\]/g, '\\$&')}"`)).join(',')}}`
}
