import { useState } from 'preact/hooks'
import { plural } from '../format.ts'

const FOLD_CHARACTERS = 240
const FOLD_LINES = 6
/** How much is shown ahead of the place that a folded text is opened at. */
const LEAD_CHARACTERS = 40

const EMOJI_JOINER = String.raw`(?<=\p{Extended_Pictographic}|\p{Emoji_Modifier})(?:\uFE0F?\u200D(?=\p{Extended_Pictographic})|\uFE0F)`
const UNSEEN = String.raw`(?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}]`
/** Characters that show as nothing, pass for a space, or reorder their neighbours; and white space at either end. */
const HIDDEN = new RegExp(
  `${EMOJI_JOINER}|(^[ \\t\\n]+|(?<![ \\t\\n])[ \\t\\n]+$|(?:${UNSEEN}){1,1000})`,
  'gu',
)

const SYMBOLS: Readonly<Record<string, string>> = { ' ': '␣', '\n': '↵', '\t': '⇥' }

function spell(char: string): string {
  return SYMBOLS[char] ?? `‹U+${char.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}›`
}

/** The same protection as `Text`, for places that take only a string, such as an option or a title. */
export function visible(text: string): string {
  return text.replace(HIDDEN, (match, hidden?: string) =>
    hidden ? Array.from(hidden, spell).join('') : match,
  )
}

/** Text from an agent or a row. It cannot hide a character, or affect what stands around it. */
export function Text({ children: text }: { readonly children: string }) {
  const pieces = []
  let shown = 0
  for (const { 1: hidden, index } of text.matchAll(HIDDEN)) {
    if (!hidden) continue
    const mark = (
      <span class="unseen" title="Characters that would otherwise be invisible">
        {Array.from(hidden, spell).join('')}
      </span>
    )
    pieces.push(text.slice(shown, index), mark)
    shown = index + hidden.length
  }
  return (
    <bdi class="text">
      {pieces}
      {text.slice(shown)}
    </bdi>
  )
}

/** Long text folds, says how much is out of sight, and opens in full. Folded, it shows the part around `at`. */
export function LongText({ children: text, at = 0 }: { readonly children: string; readonly at?: number }) {
  const [open, setOpen] = useState(false)
  const [start, end] = foldedRange(text, at)
  if (end - start === text.length) return <Text>{text}</Text>
  return (
    <>
      {!open && start > 0 && '… '}
      <Text>{open ? text : text.slice(start, end)}</Text>
      {!open && end < text.length && ' …'}
      <button type="button" class="link fold" aria-expanded={open} onClick={() => setOpen(!open)}>
        {open ? 'Show less' : `Show all ${plural(text.length, 'character')}`}
      </button>
    </>
  )
}

function foldedRange(text: string, at: number): [number, number] {
  const lengthFrom = (start: number) =>
    text
      .slice(start, start + FOLD_CHARACTERS)
      .split('\n', FOLD_LINES)
      .join('\n').length
  // Never between the halves of a surrogate pair.
  const whole = (index: number) => (/[\uDC00-\uDFFF]/.test(text[index] ?? '') ? index + 1 : index)
  const head = lengthFrom(0)
  if (head === text.length || at < head - LEAD_CHARACTERS) return [0, whole(head)]
  const start = whole(Math.max(at - LEAD_CHARACTERS, text.lastIndexOf('\n', at - 1) + 1))
  return [start, whole(start + lengthFrom(start))]
}
