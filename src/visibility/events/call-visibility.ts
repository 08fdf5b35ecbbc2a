import { withoutValues } from '../../audit/erase.ts'
import type { CallMeta } from '../../audit/event.ts'
import type { StoredEvent } from '../../audit/stored-event.ts'
import type { DataObject } from '../../catalog/model.ts'
import type { Viewer } from '../../grants/viewer.ts'
import { isObject } from '../../util/json.ts'
import { grantsOverAll } from '../fields.ts'
import type { Shown } from './decode-event.ts'

/** What a viewer lacks of the data that a call's arguments may speak of. */
export interface Blindness {
  /** The viewer does not read every row. */
  readonly rows: boolean
  /** The names of fields that do not show on every row. */
  readonly fields: ReadonlySet<string>
  /** Those of other objects than the call's own, unreadable ones included, which come up only behind a relation. */
  readonly related: ReadonlySet<string>
}

/** A call speaks of its own object or else, for all that is known, of any that its subject's roles reach. */
export function blindnessTo(viewer: Viewer, event: StoredEvent): Blindness {
  const { objects } = viewer.profile.rules.catalog
  const roles = (event.meta as CallMeta | null)?.subject?.roles
  const named = objects.get(event.object ?? '')
  const reached = [...objects.values()].filter(({ grants }) =>
    grants.some(({ role }) => roles?.includes(role) ?? true),
  )
  const [fields, related] = [new Set<string>(), new Set<string>()]
  for (const object of named ? [named, ...reached] : reached) {
    const view = viewer.profile.view(object)
    const hidden = [...object.fields.values()].filter(
      (field) => !view?.fields.has(field.name) || view.partial.has(field),
    )
    for (const { name } of hidden) {
      if (named && object !== named) related.add(name)
      else if (view?.readable) fields.add(name)
    }
  }
  const restricted = (object: DataObject) => grantsOverAll(viewer, object).length === 0
  return { rows: named ? restricted(named) : reached.some(restricted), fields, related }
}

/** Arguments that were not understood may hold a value anywhere: in text, or under a misspelt name. */
const GARBLED = new Set<unknown>([
  'tool.invalidArguments',
  'data.unknownObject',
  'data.unknownField',
  'data.invalidQuery',
])

/**
 * Another subject's call. `readsItsRows` says that it is known to concern only rows that the viewer reads.
 * Arguments lose the keys of hidden fields; free text, which could quote any value, needs a viewer who lacks nothing.
 */
export function showCall(
  viewer: Viewer,
  event: StoredEvent,
  blindness: Blindness,
  readsItsRows: boolean,
): Shown {
  const object = viewer.profile.rules.catalog.objects.get(event.object ?? '')
  const known = object && viewer.profile.view(object)?.readable
  const open = !blindness.rows || readsItsRows
  const ids = {
    object: known || (open && !object) ? event.object : null,
    objectId: open ? event.objectId : null,
  }
  if (!event.meta) return { ...ids, meta: null }

  const { args } = event.meta
  const lacksNothing = !blindness.rows && blindness.fields.size === 0
  const meta = lacksNothing ? { ...event.meta } : withoutValues(event.meta)
  if (args === undefined) return { ...ids, meta }
  if (!open || (GARBLED.has(event.errorCode) && !lacksNothing))
    return { ...ids, meta: { ...meta, argsWithheld: true } }
  // A cursor holds the values that its search is sorted by.
  const hidden = lacksNothing ? [] : [...blindness.fields, 'cursor'].map(stemOf)
  const related = [...blindness.related].map(stemOf)
  const stems = { hidden: new Set(hidden), behind: new Set([...hidden, ...related]) }
  return { ...ids, meta: { ...meta, args: withoutFields(args, stems) } }
}

const RELATION_KEYS = new Set(['some', 'none', 'include'])

/** A tool's `baseSalary` is the field `base_salary`, and a call may be refused before its spelling is checked. */
const stemOf = (name: string) => name.toLowerCase().replace(/[\s_-]/g, '')

interface HiddenStems {
  readonly hidden: ReadonlySet<string>
  /** Those that are hidden behind a relation, which include the others. */
  readonly behind: ReadonlySet<string>
}

function withoutFields(value: unknown, stems: HiddenStems): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutFields(item, stems))
  if (!isObject(value)) return value
  const { hidden, behind } = stems
  const isHidden = (stem: string) =>
    hidden.has(stem) || (stem.includes('.') && [...behind].some((name) => stem.endsWith(`.${name}`)))
  const within = (key: string) => (RELATION_KEYS.has(key) ? { hidden: behind, behind } : stems)
  const kept = Object.entries(value).filter(([key]) => !isHidden(stemOf(key)))
  return Object.fromEntries(kept.map(([key, inner]) => [key, withoutFields(inner, within(key))]))
}
