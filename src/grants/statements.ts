import { LRUCache } from 'lru-cache'
import type { Binding, SqlBuilder } from './rules.ts'
import type { Viewer } from './viewer.ts'
import type { Column, DataObject } from '../catalog/model.ts'
import type { Text } from '../db/database.ts'
import { comparableSql, keyEqualsSql } from '../filter/values.ts'

abstract class BaseStatement implements SqlBuilder {
  readonly #subjectValues = new Map<Binding, string>()
  #aliases = 0

  protected abstract bindSubject(binding: Binding): string

  subjectValue(binding: Binding): string {
    return this.#subjectValues.getOrInsertComputed(binding, () => this.bindSubject(binding))
  }

  alias(): string {
    return `a${++this.#aliases}`
  }

  source({ table }: DataObject): string {
    return table.sql
  }
}

/** A statement for one viewer, whose values are ordinary parameters that the planner can see. */
export class SingleStatement extends BaseStatement {
  readonly values: Text[] = []
  readonly #viewer: Viewer

  constructor(viewer: Viewer) {
    super()
    this.#viewer = viewer
  }

  bind(value: Text, sqlType: string): string {
    return `$${this.values.push(value)}::${sqlType}`
  }

  protected bindSubject({ index, operand }: Binding): string {
    return this.bind(this.#viewer.values[index] ?? null, operand.sqlType)
  }
}

/** One caller's request for one row. A `SetStatement` serves many of these, even from different subjects. */
export interface RowRequest {
  readonly viewer: Viewer
  readonly key: readonly Text[]
  readonly values: readonly Text[]
  /** The call's packed audit event, where the statement writes that too. */
  readonly event?: unknown[] | undefined
}

/** Gives a compiled statement's text and values for some requests. */
export type SetPlan = (requests: readonly RowRequest[]) => [sql: string, values: Text[]]

/** A key's column in a form that has `=` and can use its index. */
export function keySql({ sql, type }: Column, alias: string): string {
  return type.kind === 'enum' ? comparableSql(type, `${alias}.${sql}`) : `${alias}.${sql}`
}

const UNPACKED = 'jsonb_array_elements($1::jsonb) WITH ORDINALITY r(v, n)'

/**
 * One statement that serves many requests. They appear in the SQL as the rows `r`, numbered by `n` from 1.
 * Several requests are sent as one JSON parameter. A single request uses ordinary parameters, which is
 * cheaper.
 */
export class SetStatement extends BaseStatement {
  readonly #slots: ((request: RowRequest) => unknown)[] = []
  readonly #isSingle: boolean

  constructor(isSingle: boolean) {
    super()
    this.#isSingle = isSingle
  }

  /**
   * The requests, for a FROM list. The planner assumes that a function returns 100 rows, and for that many it
   * would scan a table of a few thousand rows. With `byIndex`, the always-true `n - n = 0` lowers that
   * estimate, so that each request is looked up in the index.
   */
  requests(byIndex = false): string {
    if (this.#isSingle) return '(SELECT NULL AS v, 1 AS n) r'
    return byIndex ? `(SELECT * FROM ${UNPACKED} WHERE n - n = 0) r` : UNPACKED
  }

  /** Only the first request, for a FROM list. */
  firstRequest(): string {
    return this.#isSingle ? this.requests() : '(SELECT $1::jsonb->0 AS v OFFSET 0) r'
  }

  #slot(read: (request: RowRequest) => unknown, sqlType: string): string {
    const count = this.#slots.push(read)
    return `${this.#isSingle ? `$${count}` : `(r.v->>${count - 1})`}::${sqlType}`
  }

  value(index: number, sqlType: string): string {
    return this.#slot(({ values }) => values[index], sqlType)
  }

  eventField(index: number): string {
    return this.#slot(({ event }) => event?.[index], 'text')
  }

  /** The condition that `columns` of the row `alias` hold the request's key, which came from the columns `from`. */
  keyMatch(columns: readonly Column[], alias: string, from = columns): string {
    const part = (column: Column, index: number) => {
      const source = from[index] ?? column
      return `${keySql(column, alias)} ${keyEqualsSql(source)} ${this.#slot(({ key }) => key[index], source.type.sql)}`
    }
    return columns.map(part).join(' AND ')
  }

  protected bindSubject({ index, operand }: Binding): string {
    return this.#slot(({ viewer }) => viewer.values[index], operand.sqlType)
  }

  pack(requests: readonly RowRequest[]): Text[] {
    const rows = requests.map((request) => this.#slots.map((read) => (read(request) ?? null) as Text))
    return (this.#isSingle && rows[0]) || [JSON.stringify(rows)]
  }
}

/** Compiles the single-request and the many-request form of a statement, each on first use. */
export function setPlan(build: (set: SetStatement) => string): SetPlan {
  const forms: { readonly set: SetStatement; readonly sql: string }[] = []
  const compile = (set: SetStatement) => ({ set, sql: build(set) })
  return (requests) => {
    const isSingle = requests.length === 1
    const { set, sql } = (forms[Number(isSingle)] ??= compile(new SetStatement(isSingle)))
    return [sql, set.pack(requests)]
  }
}

/** A bounded cache of what has been compiled for each view or table, by shape. */
export function planCache<Plan extends object>(): (
  owner: object,
  shape: string,
  compile: () => Plan,
) => Plan {
  const ownerIds = new WeakMap<object, number>()
  const plans = new LRUCache<string, Plan>({ max: 2_000 })
  let owners = 0
  return (owner, shape, compile) => {
    const key = `${ownerIds.getOrInsertComputed(owner, () => owners++)} ${shape}`
    let plan = plans.get(key)
    if (!plan) plans.set(key, (plan = compile()))
    return plan
  }
}

/** Orders a `SetStatement`'s rows like its requests, with `undefined` for a request that found no row. */
export function byRequest<Found extends { n: string }>(
  requests: readonly unknown[],
  rows: readonly Found[],
): (Found | undefined)[] {
  const found = new Array<Found | undefined>(requests.length).fill(undefined)
  for (const row of rows) found[Number(row.n) - 1] = row
  return found
}
