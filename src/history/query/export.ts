import { invalidRequest } from '../../contract/errors.ts'
import { stringify } from 'csv-stringify/sync'
import { scanEvents } from '../../audit/scan.ts'
import { type EventFilter, selectEvents } from '../../audit/selection.ts'
import type { Source } from '../../audit/stored-event.ts'
import type { Catalog } from '../../catalog/model.ts'
import type { ExportOptions } from '../../contract/audit-api.ts'
import { decodeEvent } from '../../visibility/events/decode-event.ts'

const CSV_COLUMNS = [
  'id',
  'ts',
  'callId',
  'runId',
  'tenantId',
  'actorType',
  'actorId',
  'subjectId',
  'action',
  'object',
  'objectId',
  'isError',
  'errorCode',
  'changes',
  'before',
  'after',
  'meta',
]

function csvLines(rows: object[], header: boolean): string {
  return stringify(rows, {
    columns: CSV_COLUMNS,
    header,
    // Excel reads a file with no byte order mark in a legacy encoding.
    bom: header,
    escape_formulas: true,
    // A spreadsheet that splits at semicolons or tabs would otherwise start a cell inside a value.
    quoted_string: true,
    record_delimiter: 'windows',
    cast: { boolean: String },
  })
}

export async function* exportEvents(
  { db, catalog }: { readonly db: Source; readonly catalog: Catalog },
  filter: EventFilter,
  { format = 'jsonl', onProgress }: Pick<ExportOptions, 'format' | 'onProgress'>,
): AsyncGenerator<string> {
  if (format !== 'jsonl' && format !== 'csv') throw invalidRequest('"format" must be "jsonl" or "csv".')
  const selection = selectEvents(filter)
  if (format === 'csv') yield csvLines([], true)
  let progress = 0
  for await (const events of scanEvents(db, selection, { order: 'oldest' })) {
    const rows = events.map((event) => ({ ...decodeEvent(catalog, event), tenantId: event.tenantId }))
    yield format === 'csv' ? csvLines(rows, false) : rows.map((row) => `${JSON.stringify(row)}\n`).join('')
    progress += rows.length
    onProgress?.({ progress })
  }
}
