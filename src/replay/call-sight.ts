import type { Viewer } from '../access/viewer.ts'
import { withoutValues } from '../audit/erase.ts'
import type { CallMeta } from '../audit/event.ts'
import type { StoredEvent } from '../audit/stored-event.ts'
import type { DataObject } from '../catalog/model.ts'
import { isObject } from '../contract/json.ts'
import type { Shown } from './decode-event.ts'
import { grantsOverAll } from './row-sight.ts'

/** What a viewer lacks of the data that a call's arguments may speak of. */
export interface Blindness {
  /** The viewer does not read every row. */
  readonly rows: boolean
  /** The names of fields that do not show on every row. */
  readonly fields: ReadonlySet<string>
}

/** A call speaks of its own object or else, for all that is known, of any that its subject's roles reach. */
export function blindnessTo(viewer: Viewer, event: StoredEvent): Blindness {
  const { objects } = viewer.profile.rules.catalog
  const roles = (event.meta as CallMeta | null)?.subject?.roles
  const named = objects.get(event.object ?? '')
  const reached = [...objects.values()].filter(({ grants }) =>
    grants.some(({ role }) => roles?.includes(role) ?? true),
  )
  const fields = new Set<string>()
  for (const object of named ? [named, ...reached] : reached) {
    const view = viewer.profile.view(object)
    if (!view?.readable) continue
    for (const field of object.fields.values()) {
      // Another object's fields come up only behind a relation, as `customer_id.tax_id`.
      const prefix = named && object !== named ? '.' : ''
      if (!view.fields.has(field.name) || view.partial.has(field)) fields.add(prefix + field.name)
    }
  }
  const restricted = (object: DataObject) => grantsOverAll(viewer, object).length === 0
  return { rows: named ? restricted(named) : reached.some(restricted), fields }
}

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
  if (!event.meta || (!blindness.rows && blindness.fields.size === 0)) return { ...ids, meta: event.meta }

  const { args } = event.meta
  const meta = withoutValues(event.meta)
  if (args !== undefined)
    Object.assign(meta, open ? { args: withoutFields(args, [...blindness.fields]) } : { argsWithheld: true })
  return { ...ids, meta }
}

function withoutFields(value: unknown, hidden: readonly string[]): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutFields(item, hidden))
  if (!isObject(value)) return value
  const names = (key: string) => (field: string) =>
    key === field || key.endsWith(field.startsWith('.') ? field : `.${field}`)
  const kept = Object.entries(value).filter(([key]) => !hidden.some(names(key)))
  return Object.fromEntries(kept.map(([key, inner]) => [key, withoutFields(inner, hidden)]))
}
