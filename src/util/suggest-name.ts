import { closest, distance } from 'fastest-levenshtein'

/** Points from a name that does not exist to the nearest that does, or lists a few. */
export function suggestName(name: string, known: Iterable<string>): string {
  const names = [...new Set(known)]
  if (names.length === 0) return 'None is available.'
  const typed = name.slice(0, 100)
  const nearest = closest(typed, names)
  if (distance(typed, nearest) <= Math.max(2, typed.length / 2)) return `Did you mean "${nearest}"?`
  return `Use one of: ${names.slice(0, 30).join(', ')}${names.length > 30 ? ', …' : ''}.`
}
