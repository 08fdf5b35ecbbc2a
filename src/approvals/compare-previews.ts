import { isObject, recordOf } from '../util/json.ts'
import type { Preview } from './preview.ts'
import { isIgnored } from './preview.ts'
import { rowKeyIn } from '../changes/row-key.ts'
import type { RowKey } from '../changes/row-key.ts'
import { equalButForClock } from './clock-times.ts'
import { changesOf } from './preview.ts'
import { NewValues } from './new-values.ts'
import type { RowChange } from '../changes/change.ts'
import { targetName } from '../changes/change.ts'
import { rowKeyOf } from '../changes/row-key.ts'
import type { Catalog, Column } from '../catalog/model.ts'

export interface Tolerance {
  readonly catalog: Catalog
  readonly ignoreFields: readonly string[]
}

export interface DifferingField {
  /** `object.field` */
  readonly name: string
  /** The position of the first change in which it differs. Absent for a row that was only fetched. */
  readonly change?: number
}

/** One way in which a run did not do what an earlier one showed. It holds no values. */
export interface Difference {
  /** For the operator's log. */
  readonly note: string
  readonly field?: DifferingField | undefined
}

const IGNORE_HINT = 'If that does not count, list it in tools.approvals.ignoreFields.'

/** Compares what an approver was `shown` with what the call does `now`. Gives nothing if the approval covers it. */
export function comparePreviews(shown: Preview, now: Preview, tolerance: Tolerance): Difference[] {
  const newValues = new NewValues(shown, now)
  const alike = (was: string, is: string) =>
    was === is || equalButForClock(newValues.translate(was), is, shown, now)
  const [first, second] = [changesOf(tolerance.catalog, shown), changesOf(tolerance.catalog, now)]
  const sameKinds =
    first.length === shown.changes.length &&
    first.length === second.length &&
    first.every(
      ({ table, operation }, at) => table === second[at]?.table && operation === second[at].operation,
    )
  const all = [
    ...(sameKinds ? compareChanges(first, second, tolerance, newValues, alike) : [OTHER_ROWS]),
    ...compareFetched(shown, now),
  ]
  const sameHidden = (shown.hiddenInJobs ?? now.hiddenInJobs) === now.hiddenInJobs
  if (!sameHidden || !alike(jobsText(shown), jobsText(now)))
    all.push({ note: 'Its jobs differ. Make random values with ctx.newId(), or in the job itself.' })
  return [...Map.groupBy(all, ({ note, field }) => field?.name ?? note).values()].map(
    ([difference]) => difference,
  )
}

/** An outside backend may store an entry as `jsonb`, which reorders keys. */
const jobsText = ({ jobs }: Preview) =>
  JSON.stringify(jobs, (_, part: unknown) =>
    isObject(part) ? recordOf(Object.keys(part).sort(), String, (key) => part[key]) : part,
  )

const OTHER_ROWS: Difference = { note: 'It changes other rows.' }

function compareChanges(
  first: readonly RowChange[],
  second: readonly RowChange[],
  { ignoreFields }: Tolerance,
  newValues: NewValues,
  alike: (was: string, is: string) => boolean,
): Difference[] {
  // All new rows come first, since a deferred foreign key can refer to a row that is created later.
  const freeColumns = first.map((shown, at) =>
    shown.operation === 'create' ? newValues.admit(shown, second[at]!) : [],
  )
  /** From each row that the first run has written so far to the second run's. */
  const counterparts = new Map<RowKey, RowKey>()

  return first.flatMap((shown, at) => {
    const now = second[at]!
    const { table, object } = now
    const fields = [...(object?.fields.values() ?? [])]
    // The earlier state of a row that the call has already written was compared then.
    const counterpart = shown.before && counterparts.get(rowKeyOf(shown))
    if (counterpart && counterpart !== rowKeyOf(now)) return [OTHER_ROWS]
    if (shown.after && now.after) counterparts.set(rowKeyIn(shown, shown.after), rowKeyIn(now, now.after))

    const isSame = (column: Column) => {
      const { name } = column
      if (fields.some((field) => field.column === column && isIgnored(ignoreFields, object!, field)))
        return true
      if (shown.written.includes(name) !== now.written.includes(name)) return false
      if (!counterpart && shown.before?.[name] !== now.before?.[name]) return false
      const [was, is] = [shown.after?.[name], now.after?.[name]]
      if ((was === shown.before?.[name] && is === now.before?.[name]) || freeColumns[at]!.includes(column))
        return true
      if (typeof was !== 'string' || typeof is !== 'string') return was === is
      const reference = newValues.referenceFor(now, column, was)
      if (reference === undefined) return alike(was, is)
      // A new row's key can itself be a reference, which further rows then refer to.
      if (now.operation === 'create') newValues.follow(column, was, is)
      return reference === is
    }
    return table.columns
      .filter((column) => !isSame(column))
      .map((column): Difference => {
        const field = fields.find((it) => it.column === column)
        const name = `${targetName(now)}.${(field ?? column).name}`
        return field
          ? { note: `${name} differs. ${IGNORE_HINT}`, field: { name, change: at } }
          : {
              note: `${name} differs. Only a column that is a field can be listed in tools.approvals.ignoreFields.`,
            }
      })
  })
}

function compareFetched(shown: Preview, now: Preview): Difference[] {
  if (shown.fetched === now.fetched) return []
  const named = Object.entries(shown.fetchedFields ?? {})
    .filter(([name, digest]) => digest !== now.fetchedFields?.[name])
    .map(([name]) => ({
      note: `${name} has changed in a row that was fetched by id. ${IGNORE_HINT}`,
      field: { name },
    }))
  return named.length > 0 ? named : [{ note: 'A row that was fetched by id has changed.' }]
}
