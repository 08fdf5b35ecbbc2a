import type { View } from '../access/view.ts'
import type { Viewer } from '../access/viewer.ts'
import { type ScanOptions, scanEvents } from '../audit/scan.ts'
import type { Selection } from '../audit/selection.ts'
import type { Source } from '../audit/stored-event.ts'
import type { AuditEvent } from '../contract/audit.ts'
import { sieve } from './scope-sieve.ts'
import { showEvents } from './show-events.ts'

/**
 * The selected events as a viewer sees them, a batch at a time. An object is sieved once some of its events
 * have proved out of scope, so that the statement does not grow with the catalog.
 */
export async function* visibleEvents(
  db: Source,
  viewer: Viewer,
  selection: Selection,
  scan: ScanOptions,
  sieved: readonly View[] = [],
): AsyncGenerator<AuditEvent[]> {
  const { profile } = viewer
  for await (const events of scanEvents(db, sieve(viewer, selection, sieved), scan)) {
    const shown = await showEvents(db, viewer, events)
    yield shown
    const shownIds = new Set(shown.map(({ id }) => id))
    const hidden = events.flatMap(({ id, object: name }) => {
      const object = shownIds.has(id) ? undefined : profile.rules.catalog.objects.get(name ?? '')
      return (object && profile.view(object)) ?? []
    })
    const wider = [...new Set([...sieved, ...hidden])]
    if (wider.length > sieved.length)
      return yield* visibleEvents(db, viewer, selection, { ...scan, pastId: events.at(-1)!.id }, wider)
  }
}
