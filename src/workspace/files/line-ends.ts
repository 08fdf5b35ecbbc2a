export function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n')
}

/**
 * Gives `next` the line ends of the `previous` text that it replaces. A line that stays keeps its own end, which
 * matters in a file that mixes them. A new line ends like the one whose place it takes, or else with `fallback`.
 */
export function carryLineEnds(previous: string, next: string, fallback: string): string {
  const ends = previous.match(/\r?\n/g) ?? []
  if (ends.every((end) => end === ends[0])) return withLf(next).replaceAll('\n', ends[0] ?? fallback)

  const oldLines = previous.split(/\r?\n/).slice(0, -1)
  // The line numbers at which each line's text occurs, in reverse order so that `pop` gives the earliest.
  const places = Map.groupBy([...oldLines.keys()].reverse(), (place) => oldLines[place])

  const newLines = next.split(/\r?\n/)
  const unfinished = newLines.pop()
  let expected = 0
  const finished = newLines.map((line) => {
    const place = oldLines[expected] === line ? expected : nextPlace(places.get(line) ?? [], expected)
    expected = (place ?? expected) + 1
    return line + (ends[expected - 1] ?? ends.at(-1))
  })
  return finished.join('') + unfinished
}

/** The first line number at or after `expected`, or the last one if all are before it. */
function nextPlace(places: number[], expected: number): number | undefined {
  while (places.length > 1 && (places.at(-1) ?? expected) < expected) places.pop()
  return places.at(-1)
}
