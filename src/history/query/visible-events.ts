import type { View } from '../../grants/view.ts'
import type { Viewer } from '../../grants/viewer.ts'
import { type ScanOptions, scanEvents } from '../../audit/scan.ts'
import type { Selection } from '../../audit/selection.ts'
import type { Source } from '../../audit/stored-event.ts'
import type { AuditEvent } from '../../contract/audit.ts'
import { prefilter } from './prefilter.ts'
import { showEvents } from '../../visibility/events/show-events.ts'

/**
 * The selected events as a viewer sees them, a batch at a time. An object is added to the SQL prefilter only
 * after one of its events has been hidden, so that the statement does not grow with the catalog.
 */
export async function* visibleEvents(
  db: Source,
  viewer: Viewer,
  selection: Selection,
  scan: ScanOptions,
  prefiltered: readonly View[] = [],
): AsyncGenerator<AuditEvent[]> {
  const { profile } = viewer
  for await (const events of scanEvents(db, prefilter(viewer, selection, prefiltered), scan)) {
    const shown = await showEvents(db, viewer, events)
    yield shown
    const shownIds = new Set(shown.map(({ id }) => id))
    const hidden = events.flatMap(({ id, object: name }) => {
      const object = shownIds.has(id) ? undefined : profile.rules.catalog.objects.get(name ?? '')
      return (object && profile.view(object)) ?? []
    })
    const wider = [...new Set([...prefiltered, ...hidden])]
    if (wider.length > prefiltered.length)
      return yield* visibleEvents(db, viewer, selection, { ...scan, pastId: events.at(-1)!.id }, wider)
  }
}
