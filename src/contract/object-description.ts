import type { JsonSchema } from './json.ts'

/** A field as one subject sees it. */
export interface FieldDescription {
  readonly name: string
  /** A type name of `schema.json`, with `[]` for arrays. */
  readonly type: string
  readonly description?: string
  readonly primary?: true
  readonly options?: readonly string[]
  /** The object that a relation points at. */
  readonly target?: string
  readonly nullable: boolean
  /** A create must give it. */
  readonly required?: true
  readonly creatable?: true
  readonly updatable?: true
}

/** An object as one subject sees it: the result of `describe_object`. */
export interface ObjectDescription {
  readonly name: string
  readonly description?: string
  readonly key: readonly string[]
  readonly operations: readonly ('read' | 'create' | 'update' | 'delete')[]
  readonly fields: readonly FieldDescription[]
  /** What `include` and filters may follow. */
  readonly relations: readonly { readonly name: string; readonly object: string; readonly many: boolean }[]
}

/** The same, with each field's values as JSON Schema and the grants that apply, for OpenAPI and the console. */
export interface ObjectSurface extends ObjectDescription {
  readonly valueSchemas: Readonly<Record<string, JsonSchema>>
  /** The grants in force, in outline, each with its role. */
  readonly grants: readonly Readonly<Record<string, unknown>>[]
}
