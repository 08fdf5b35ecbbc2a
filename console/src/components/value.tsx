import type { ComponentChildren } from 'preact'
import { useState } from 'preact/hooks'
import { isObject } from '../../../src/util/json.ts'
import { plural } from '../format.ts'
import { LongText } from './text.tsx'

function asText(value: unknown): string {
  if (typeof value === 'string') return value
  const compact = JSON.stringify(value) ?? ''
  return compact.length <= 40 ? compact : JSON.stringify(value, null, 2)
}

function firstDifference(one: string, other: string): number {
  let at = 0
  while (at < one.length && one[at] === other[at]) at++
  return at
}

/** Any JSON value. A long one that is shown `against` another is folded around where they first differ. */
export function Value({ value, against }: { readonly value: unknown; readonly against?: unknown }) {
  if (value === undefined) return <span class="absent">not shown</span>
  if (value === null) return <span class="absent">null</span>
  if (value === '') return <span class="absent">empty text</span>
  const text = asText(value)
  // Without quotes, a change from 5 to "5" would look like no change.
  if (typeof value === 'string' && against !== value && asText(against) === text)
    return <Value value={JSON.stringify(value)} />
  return (
    <span class={typeof value === 'string' ? undefined : 'code'}>
      <LongText at={against === undefined ? 0 : firstDifference(text, asText(against))}>{text}</LongText>
    </span>
  )
}

/** Named values, such as a call's arguments or a row. */
export function Fields({ values, empty = 'None.' }: { readonly values: unknown; readonly empty?: string }) {
  if (!isObject(values)) return <Value value={values} />
  const entries = Object.entries(values)
  if (entries.length === 0) return <p class="muted">{empty}</p>
  return (
    <dl class="fields">
      {entries.map(([name, value]) => (
        <div key={name}>
          <dt class="code">
            <LongText>{name}</LongText>
          </dt>
          <dd>
            <Value value={value} />
          </dd>
        </div>
      ))}
    </dl>
  )
}

/** Labelled facts. Those with nothing to say are left out. */
export function Facts({ facts }: { readonly facts: Readonly<Record<string, ComponentChildren>> }) {
  const given = Object.entries(facts).filter(([, value]) => value)
  return (
    <dl class="facts">
      {given.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  )
}

interface FoldedListProps<T> {
  readonly items: readonly T[]
  readonly first: number
  readonly noun: string
  readonly children: (item: T, index: number) => ComponentChildren
}

/** The first items of a list, and a button that says how many more there are. */
export function FoldedList<T>({ items, first, noun, children }: FoldedListProps<T>) {
  const [shown, setShown] = useState(first)
  const rest = items.length - shown
  const step = Math.min(rest, 500)
  return (
    <>
      {items.slice(0, shown).map(children)}
      {rest > 0 && (
        <button type="button" class="button more" onClick={() => setShown(shown + step)}>
          Show {plural(step, `more ${noun}`)}
          {step < rest && ` of ${rest.toLocaleString('en')}`}
        </button>
      )}
    </>
  )
}
