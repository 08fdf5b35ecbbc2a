import { LRUCache } from 'lru-cache'
import type { Binding, Statement } from '../access/rules.ts'
import type { Viewer } from '../access/viewer.ts'
import type { Column, DataObject } from '../catalog/model.ts'
import type { Text } from '../db/database.ts'

abstract class BaseStatement implements Statement {
  readonly #subjectValues = new Map<Binding, string>()
  #aliases = 0

  protected abstract bindSubject(binding: Binding): string

  subjectValue(binding: Binding): string {
    let sql = this.#subjectValues.get(binding)
    if (sql === undefined) {
      sql = this.bindSubject(binding)
      this.#subjectValues.set(binding, sql)
    }
    return sql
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

/** One row's part in a statement for a set. Requests of different subjects may share a statement. */
export interface RowRequest {
  readonly viewer: Viewer
  readonly key: readonly Text[]
  readonly values: readonly Text[]
  /** The call's packed audit event, where the statement writes that too. */
  readonly event?: unknown[] | undefined
}

/** A compiled statement for a set of requests, which all travel in its one parameter. */
export interface SetPlan {
  readonly sql: string
  pack(requests: readonly RowRequest[]): [string]
}

/** The requests as rows `r`, each with its values `v` and its position `n`, counted from 1. */
export const REQUESTS = 'jsonb_array_elements($1::jsonb) WITH ORDINALITY r(v, n)'

export class SetStatement extends BaseStatement {
  readonly #slots: ((request: RowRequest) => unknown)[] = []

  #slot(read: (request: RowRequest) => unknown): number {
    return this.#slots.push(read) - 1
  }

  text(index: number): string {
    return `(r.v->>${this.#slot(({ values }) => values[index])})`
  }

  value(index: number, { type }: Column): string {
    return `${this.text(index)}::${type.sql}`
  }

  event(): string {
    return `r.v->${this.#slot(({ event }) => event)}`
  }

  /** The condition that `columns` of the row `alias` hold the request's key. */
  keyMatch(columns: readonly Column[], alias: string): string {
    const part = ({ sql, type }: Column, index: number) =>
      `${alias}.${sql} = (r.v->>${this.#slot(({ key }) => key[index])})::${type.sql}`
    return columns.map(part).join(' AND ')
  }

  protected bindSubject({ index, operand }: Binding): string {
    return `(r.v->>${this.#slot(({ viewer }) => viewer.values[index])})::${operand.sqlType}`
  }

  plan(sql: string): SetPlan {
    const slots = this.#slots
    return {
      sql,
      pack: (requests) => [JSON.stringify(requests.map((request) => slots.map((read) => read(request))))],
    }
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
    let id = ownerIds.get(owner)
    if (id === undefined) {
      id = owners++
      ownerIds.set(owner, id)
    }
    const key = `${id} ${shape}`
    let plan = plans.get(key)
    if (!plan) {
      plan = compile()
      plans.set(key, plan)
    }
    return plan
  }
}

/** Puts the rows of a statement for a set in the order of its requests, with gaps where it found none. */
export function byRequest<Found extends { n: string }>(
  requests: readonly unknown[],
  rows: readonly Found[],
): (Found | undefined)[] {
  const found = new Array<Found | undefined>(requests.length).fill(undefined)
  for (const row of rows) found[Number(row.n) - 1] = row
  return found
}
