import { closest, distance } from 'fastest-levenshtein'

/** A hint for an unknown name: the closest known name, ignoring case, or else a list of the known names. */
export function suggestName(name: string, known: Iterable<string>): string {
  const names = [...new Set(known)]
  if (names.length === 0) return 'None is available.'
  const typed = name.slice(0, 100).toLowerCase()
  const lowerCase = names.map((each) => each.toLowerCase())
  const nearest = closest(typed, lowerCase)
  if (distance(typed, nearest) <= Math.max(2, typed.length / 2))
    return `Did you mean "${names[lowerCase.indexOf(nearest)]}"?`
  return `Use one of: ${names.slice(0, 30).join(', ')}${names.length > 30 ? ', …' : ''}.`
}
