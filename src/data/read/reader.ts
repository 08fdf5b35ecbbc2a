import type { SqlBuilder } from '../../grants/rules.ts'
import { readScopeSql, scopeSql } from '../../grants/scope.ts'
import type { Profile, View } from '../../grants/view.ts'
import { type Viewer, viewNamed } from '../../grants/viewer.ts'
import type { DataObject, Field } from '../../catalog/model.ts'
import { EngineError } from '../../contract/errors.ts'
import { valuesUnder } from '../../visibility/masked-keys.ts'
import type { Mask } from '../../contract/policy.ts'
import type { QueryScope, Operand } from '../../filter/query-scope.ts'
import { holdsJson } from '../../filter/values.ts'
import type { CallTransaction } from '../transaction.ts'
import { SingleStatement } from '../../grants/statements.ts'

/** Who reads, and in which transaction. */
export interface Reader {
  readonly tx: CallTransaction
  readonly viewer: Viewer
  /** The fields that a query may not test, sort or sum. */
  readonly unprobed?: Mask | undefined
}

const NO_FIELDS = new Map<string, Field>()

export function readableView(viewer: Viewer, name: string): View {
  const view = viewNamed(viewer, name)
  if (view.readable) return view
  throw new EngineError('data.forbidden', { message: `This identity may not read ${name}.` })
}

export function refuseProbe(mask: Mask | undefined, field: Field, operand?: unknown): void {
  if (!mask) return
  if (field.type.mayHoldKeys && Object.keys(mask).length > 0) {
    throw new EngineError('data.forbidden', {
      message: `"${field.name}" may hold a masked key, so it cannot be filtered, sorted or aggregated on.`,
      hint: 'Use another field.',
    })
  }
  const inner = holdsJson(field.type) ? valuesUnder(operand, mask).next().value?.[0] : undefined
  const masked = Object.hasOwn(mask, field.name) ? field.name : inner
  if (masked === undefined) return
  throw new EngineError('data.forbidden', {
    message: `"${masked}" is masked, so it cannot be filtered, sorted or aggregated on.`,
    hint: 'Use another field.',
  })
}

export function shownSql(statement: SqlBuilder, view: View | undefined, field: Field, alias: string) {
  const grants = view?.partial.get(field)
  return view && grants && scopeSql(statement, view, alias, grants)
}

/** A statement that looks at the catalog through a reader's grants. */
export class ReadStatement extends SingleStatement implements QueryScope {
  readonly scans = true
  readonly #profile: Profile
  readonly #unprobed: Mask | undefined

  constructor({ viewer, unprobed }: Reader) {
    super(viewer)
    this.#profile = viewer.profile
    this.#unprobed = unprobed
  }

  fields(object: DataObject) {
    return this.#profile.view(object)?.fields ?? NO_FIELDS
  }

  relations(object: DataObject) {
    return this.#profile.relations(object)
  }

  shown(object: DataObject, field: Field, alias: string): string | undefined {
    return shownSql(this, this.#profile.view(object), field, alias)
  }

  rows(object: DataObject, alias: string): string {
    return readScopeSql(this, this.#profile.view(object), alias)
  }

  probe(field: Field, operand?: unknown): void {
    refuseProbe(this.#unprobed, field, operand)
  }

  value(value: unknown, operand: Operand): string {
    return this.bind(operand.encode(value), operand.sqlType)
  }
}
