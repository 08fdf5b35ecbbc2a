import type { DatabaseError } from 'pg'
import type { View } from '../grants/view.ts'
import type { Viewer } from '../grants/viewer.ts'
import { EngineError, type ErrorCode, isEngineError } from '../contract/errors.ts'
import { sqlErrorOf } from '../db/failures.ts'

/** Whether running the whole transaction again may succeed. */
export function isTransient(error: unknown): boolean {
  const state = isEngineError(error) ? sqlErrorOf(error.cause)?.code : undefined
  return state === '40001' || state === '40P01'
}

type Explanation = readonly [code: ErrorCode, message: string, hint?: string]

const DRIFT: Explanation = [
  'data.schemaDrift',
  'The database does not match the object files.',
  'An operator can run `weave doctor` to see how, and `weave migrate` to add what is missing.',
]
const CONFLICT: Explanation = [
  'data.conflict',
  'Another call changed the same data at the same time, so this one was rolled back.',
  'Send it again.',
]
const UNSUPPORTED: Explanation = [
  'data.invalidQuery',
  'A field was used in a way that its type does not support.',
  'describe_object lists the type of each field.',
]

/** By SQLSTATE, or by its class. */
const EXPLANATIONS: Readonly<Record<string, Explanation>> = {
  '40001': CONFLICT,
  '40P01': CONFLICT,
  '55P03': ['data.locked', 'A row stayed locked for too long (limits.lockTimeoutMs).', 'Try again shortly.'],
  '57014': [
    'data.timeout',
    'A statement ran for too long (limits.statementTimeoutMs).',
    'Narrow the filter, or ask for less.',
  ],
  '42P01': DRIFT,
  '42703': DRIFT,
  '42804': DRIFT,
  '42883': UNSUPPORTED,
  '42P22': [
    'data.invalidQuery',
    'Two fields that a relation compares have different collations.',
    'An operator must give both columns the same one.',
  ],
  '0A000': [
    'data.constraint',
    'PostgreSQL does not support this on this table, as when a DO INSTEAD rule diverts the write.',
    'The engine records the rows that it writes, and cannot see where such a rule puts them.',
  ],
  '55000': [
    'data.schemaDrift',
    'The table is not ready for this, as when a materialized view has not been filled.',
  ],
  '42501': ['data.forbidden', "The database does not allow the engine's role to do this."],
  '25006': ['engine.unavailable', 'The database accepts no writes at the moment.', 'Try again shortly.'],
  '22001': ['data.invalidValue', 'A text is longer than its field allows.', 'Send a shorter value.'],
  '22003': ['data.invalidValue', 'A number is out of range for its field.', 'Send a smaller value.'],
  '22': [
    'data.invalidValue',
    'A value does not fit the type of its field.',
    'describe_object lists the type of each field.',
  ],
  '54': ['limit.exceeded', 'The request is past a size limit of the database.', 'Send or ask for less.'],
  P0: ['data.constraint', 'A rule in the database refused this change.'],
  '53': ['engine.unavailable', 'The database is short of resources.', 'Try again shortly.'],
}

/** Turns any failure into one that is safe to show. PostgreSQL's own text quotes values, so it stays in `cause`. */
export function explainFailure(error: unknown, viewer: Viewer, view?: View): EngineError {
  if (isEngineError(error)) return error
  const failure = sqlErrorOf(error)
  const state = failure?.code ?? ''
  const [code, message, hint] = (failure && state.startsWith('23')
    ? explainConstraint(failure, viewer, view)
    : (EXPLANATIONS[state] ?? EXPLANATIONS[state.slice(0, 2)])) ?? [
    'engine.internal',
    'The call failed inside the engine.',
  ]
  return new EngineError(code, { message, hint, cause: error })
}

function explainConstraint(failure: DatabaseError, { profile }: Viewer, written?: View): Explanation {
  const owner = profile.rules.catalog.tables.get(`${failure.schema}.${failure.table}`)?.object
  const view = owner && owner.table !== written?.object.table ? profile.view(owner) : written
  const columns = failure.column
    ? [failure.column]
    : view?.object.table.constraints.get(failure.constraint ?? '')
  const names = [...(view?.known.values() ?? [])]
    .filter(({ column }) => columns?.includes(column.name))
    .map(({ name }) => `"${name}"`)
  // A constraint is usually named for its columns, so its name shows only where they all do.
  const whole =
    view && (columns ? names.length === columns.length : view.known.size === view.object.fields.size)
  const fields = view && names.length > 0 ? `${names.join(', ')} of ${view.object.name}` : undefined
  const rule = whole && failure.constraint ? `the rule "${failure.constraint}"` : 'a rule of the database'

  switch (failure.code) {
    case '23502':
      return [
        'data.required',
        `${fields ?? 'A field that is not available here'} needs a value.`,
        'Give it one.',
      ]
    case '23505':
      return [
        'data.duplicate',
        `Another row already has this ${fields ? `value for ${fields}` : 'value, which must be unique'}.`,
        'Use another value, or update the row that has it.',
      ]
    case '23001':
    case '23503':
      return [
        'data.reference',
        `This would leave ${fields ?? 'a row'} pointing at a row that does not exist.`,
        'Point at an existing row; before a delete, remove or repoint the rows that refer to it.',
      ]
    default:
      return [
        'data.constraint',
        `This change breaks ${rule}${fields ? `, on ${fields}` : ''}.`,
        'Change the values.',
      ]
  }
}
