import { LRUCache } from 'lru-cache'
import type { Field } from '../catalog/model.ts'
import { EngineError } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import { suggestName } from '../util/suggest-name.ts'
import type { Rules } from './rules.ts'
import { Profile, type ViewMode, type View } from './view.ts'

/** A subject with its grants resolved. */
export interface Viewer {
  readonly subject: Principal
  readonly profile: Profile
  /** The subject's attribute values, by the index of their binding. */
  readonly values: readonly (string | null)[]
}

export type Viewers = (subject: Principal, mode?: ViewMode) => Viewer

export function createViewers(rules: Rules): Viewers {
  const profiles = new LRUCache<string, Profile>({ max: 500 })
  const bySubject = new WeakMap<Principal, Partial<Record<ViewMode, Viewer>>>()

  function resolve(subject: Principal, mode: ViewMode): Viewer {
    const values = rules.valuesOf(subject)
    const has = values.map((value) => value !== null)
    const key = JSON.stringify([mode, subject.roles, has])
    let profile = profiles.get(key)
    if (!profile) profiles.set(key, (profile = new Profile(rules, [...subject.roles], has, mode)))
    return { subject, profile, values }
  }

  return (subject, mode = 'subject') => {
    let viewers = bySubject.get(subject)
    if (!viewers) {
      // Only frozen subjects are cached, since a host may mutate its own object between calls.
      if (!Object.isFrozen(subject) || !Object.isFrozen(subject.roles)) return resolve(subject, mode)
      viewers = {}
      bySubject.set(subject, viewers)
    }
    return (viewers[mode] ??= resolve(subject, mode))
  }
}

/** An object on which the subject has no grant gets the same error as one that does not exist. */
export function viewNamed({ profile }: Viewer, name: string): View {
  const object = profile.rules.catalog.objects.get(name)
  const view = object && profile.view(object)
  if (view) return view
  throw new EngineError('data.unknownObject', {
    message: `There is no object "${String(name).slice(0, 200)}" for this identity.`,
    hint: suggestName(
      String(name),
      profile.views().map((known) => known.object.name),
    ),
  })
}

/** What an owner, team or tenant field holds on the subject's own rows. */
export function markerValue({ profile, values }: Viewer, field: Field): string | null {
  return values[profile.rules.marker(field).index] ?? null
}
