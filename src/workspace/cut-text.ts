/** Text of at most `maxBytes` in UTF-8. Longer text is cut between characters and ends with a mark. */
export function cutText(text: string, maxBytes: number): { text: string; truncated: boolean } {
  if (Buffer.byteLength(text) <= maxBytes) return { text, truncated: false }
  const mark = `\n[truncated at ${maxBytes} bytes]`
  const room = new Uint8Array(Math.max(0, maxBytes - mark.length))
  return { text: text.slice(0, new TextEncoder().encodeInto(text, room).read) + mark, truncated: true }
}
