import type { Principal } from './identity.ts'

export type Row = Record<string, unknown>

/** The key's value, or an object of the key's fields when there are several. */
export type RecordId = string | number | boolean | Readonly<Record<string, unknown>> | readonly unknown[]

/** `{ field: value }` or `{ field: { op: value } }`, nested with `$and`, `$or` and `$not`. */
export type Filter = Readonly<Record<string, unknown>>

export interface SortTerm {
  readonly field: string
  readonly dir?: 'asc' | 'desc'
}

/** Relation names (`a.b` nests), or each name with `true` or the options for its rows. */
export type Include = readonly string[] | Readonly<Record<string, true | IncludeOptions>>

export type IncludeOptions = Pick<Query, 'filter' | 'sort' | 'fields' | 'include' | 'limit'>

export interface Query {
  readonly filter?: Filter
  readonly sort?: readonly SortTerm[]
  readonly fields?: readonly string[]
  readonly include?: Include
  readonly limit?: number
  readonly offset?: number
  readonly cursor?: string
  readonly total?: boolean
}

export interface Page<T = Row> {
  readonly rows: T[]
  readonly nextCursor?: string
  readonly total?: number
}

export type DatePart = 'year' | 'quarter' | 'month' | 'week' | 'day' | 'hour'

export type GroupTerm = string | { readonly field: string; readonly part?: DatePart; readonly as?: string }

export interface Measure {
  readonly op: 'count' | 'count_distinct' | 'sum' | 'avg' | 'min' | 'max'
  readonly field?: string
  /** The result's key. The default is `count`, or the op and the field: `sum_total`. */
  readonly as?: string
}

export interface Aggregation {
  readonly filter?: Filter
  readonly groupBy?: readonly GroupTerm[]
  readonly measures: readonly Measure[]
  /** By the keys of the result. */
  readonly sort?: readonly SortTerm[]
  readonly limit?: number
}

export interface AccessOptions {
  /** Required outside a call. Inside a call, it defaults to the call's subject. */
  readonly subject?: Principal
  /** In a policy: read the whole tenant, in place of the subject's rows. */
  readonly all?: boolean
}

/** Filled in by the file that `weave types` writes: `{ ticket: { row, create, update, id } }`. */
export interface ObjectTypes {}

export type ObjectName = [keyof ObjectTypes] extends [never] ? string : keyof ObjectTypes

type Typed<Name, Part extends string, Otherwise> = Name extends keyof ObjectTypes
  ? ObjectTypes[Name] extends Record<Part, infer Type>
    ? Type
    : Otherwise
  : Otherwise

export interface DataReader {
  find<Name extends ObjectName>(
    object: Name,
    query?: Query,
    options?: AccessOptions,
  ): Promise<Page<Typed<Name, 'row', Row>>>
  findOne<Name extends ObjectName>(
    object: Name,
    id: Typed<Name, 'id', RecordId>,
    options?: AccessOptions & Pick<Query, 'fields' | 'include'>,
    /** The subject may also come last, as it does for `find`. */
    access?: AccessOptions,
  ): Promise<Typed<Name, 'row', Row> | null>
  aggregate(object: ObjectName, aggregation: Aggregation, options?: AccessOptions): Promise<{ rows: Row[] }>
}

export interface DataAccess extends DataReader {
  create<Name extends ObjectName>(
    object: Name,
    data: Typed<Name, 'create', Row>,
    options?: AccessOptions,
  ): Promise<Typed<Name, 'row', Row>>
  update<Name extends ObjectName>(
    object: Name,
    id: Typed<Name, 'id', RecordId>,
    changes: Typed<Name, 'update', Row>,
    options?: AccessOptions & { readonly ifMatch?: Row },
  ): Promise<Typed<Name, 'row', Row>>
  delete<Name extends ObjectName>(
    object: Name,
    id: Typed<Name, 'id', RecordId>,
    options?: AccessOptions,
  ): Promise<{ deleted: true }>
}

export type Operation = 'create' | 'update' | 'delete'

/** One changed row, as policies, previews and people see it. */
export interface Change {
  readonly operation: Operation
  /** The object's name, or `schema.table` for a table that is no object. */
  readonly object: string
  readonly id: RecordId | null
  readonly before: Row | null
  readonly after: Row | null
  /** What made the change, when it was not the tool itself. */
  readonly cause?: 'hook' | 'cascade'
  /** The same as `cause: 'cascade'`: a foreign key made this change. */
  readonly cascade?: true
}

/** A job that a call has put in the outbox. */
export interface EnqueuedJob {
  readonly job: string
  readonly payload: unknown
}
