import type { Catalog, DataObject, Field, Grant } from '../catalog/model.ts'
import { isEngineError, messageOf } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import type { Problem } from '../contract/problems.ts'
import { quoteText } from '../db/sql.ts'
import { scalarOperand } from '../filter/conditions.ts'
import { filterSql } from '../filter/filter.ts'
import { invalidQuery, type QueryScope, type Operand } from '../filter/query-scope.ts'
import { isObject } from '../util/json.ts'

/** A subject attribute, such as `teamId`, that a grant compares with a column. */
export interface Binding {
  readonly index: number
  readonly path: readonly string[]
  readonly operand: Operand
}

/** What a scope condition needs from the statement that contains it. */
export interface SqlBuilder {
  /** The statement tests many rows for one subject, so a recursive scope is computed once and not for each row. */
  readonly scans?: boolean
  subjectValue(binding: Binding): string
  alias(): string
  source(object: DataObject): string
}

const SUBJECT_PATH = /^(id|roles|teamId|tenantId|attributes(\.[^.]+)+)$/

/** The catalog's grants with their filters checked, and every subject attribute that they use. */
export class Rules {
  readonly catalog: Catalog
  readonly bindings: Binding[] = []
  readonly #bindingsByForm = new Map<string, Binding>()
  readonly #markers = new Map<Field, Binding>()
  readonly #requiredBindings = new Map<Grant, Binding[]>()
  readonly #tested = new Map<unknown, Field[]>()

  constructor(catalog: Catalog, problems: Problem[]) {
    this.catalog = catalog
    for (const object of catalog.objects.values()) {
      this.#bindMarker(object.owner, 'id')
      this.#bindMarker(object.team, 'teamId')
      this.#bindMarker(object.tenant, 'tenantId')
      for (const grant of object.grants) {
        try {
          this.#requiredBindings.set(grant, this.#findRequiredBindings(object, grant))
        } catch (error) {
          const fix = (isEngineError(error) && error.hint) || 'Correct the filter.'
          problems.push({
            file: object.file,
            place: `${grant.place}.read.where`,
            message: messageOf(error),
            fix,
          })
        }
      }
    }
  }

  /** The subject attribute that an owner, team or tenant field is compared with. */
  marker(field: Field): Binding {
    const binding = this.#markers.get(field)
    if (!binding) throw new Error(`${field.name} is not a marker`)
    return binding
  }

  /** The attributes that a subject must have for the grant to be in force. */
  requiredBindings(grant: Grant): readonly Binding[] | undefined {
    return this.#requiredBindings.get(grant)
  }

  /** The fields that a grant's `where` tests, those behind relations too. */
  tested({ read }: Grant): readonly Field[] {
    return this.#tested.get(read) ?? []
  }

  /** Each binding's value as text. It is null if the subject lacks it, or if it does not fit the column's type. */
  valuesOf(subject: Principal): (string | null)[] {
    return this.bindings.map(({ path, operand }) => {
      let value: unknown = subject
      for (const key of path) value = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined
      if (value === undefined || value === null || value === '') return null
      try {
        const text = operand.encode(value)
        // The subjects "007" and "7" differ, so "007" must not match the integer 7.
        return typeof value === 'string' && /^-?\d+$/.test(text) && text !== value ? null : text
      } catch {
        return null
      }
    })
  }

  /** A grant's `where` on the row `alias`. It is the operator's rule, so it sees all rows and fields. */
  whereSql(
    statement: SqlBuilder,
    object: DataObject,
    alias: string,
    filter: unknown,
    probe: QueryScope['probe'] = () => {},
  ): string {
    const scope: QueryScope = {
      fields: ({ fields }) => fields,
      relations: ({ relations }) => relations,
      shown: () => undefined,
      rows: () => 'TRUE',
      probe,
      source: (other) => statement.source(other),
      alias: () => statement.alias(),
      value: (value, operand) =>
        isObject(value) && '$subject' in value
          ? statement.subjectValue(this.#bind(value.$subject, operand))
          : `${quoteText(operand.encode(value))}::${operand.sqlType}`,
    }
    return filterSql(scope, object, alias, filter, Number.POSITIVE_INFINITY)
  }

  #bindMarker(field: Field | undefined, path: string): void {
    if (field) this.#markers.set(field, this.#bind(path, scalarOperand(field.type)))
  }

  #bind(path: unknown, operand: Operand): Binding {
    if (typeof path !== 'string' || !SUBJECT_PATH.test(path)) {
      throw invalidQuery(
        `${JSON.stringify(path)} is not a fact about a subject.`,
        'Use id, roles, teamId, tenantId or attributes.<name>.',
      )
    }
    return this.#bindingsByForm.getOrInsertComputed(`${path} ${operand.form}`, () => {
      const binding = { index: this.bindings.length, path: path.split('.'), operand }
      this.bindings.push(binding)
      return binding
    })
  }

  #findRequiredBindings(object: DataObject, { read }: Grant): Binding[] {
    const needs = object.tenant ? [this.marker(object.tenant)] : []
    if (read?.kind === 'own' || read?.kind === 'team') needs.push(this.marker(read.field))
    if (read?.kind === 'where') {
      const recorder: SqlBuilder = {
        subjectValue: (binding) => `$${needs.push(binding)}`,
        alias: () => 't',
        source: ({ table }) => table.sql,
      }
      const tested: Field[] = []
      this.whereSql(recorder, object, 't', read.filter, (field) => tested.push(field))
      this.#tested.set(read, tested)
    }
    return needs
  }
}
