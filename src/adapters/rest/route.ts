import type { ErrorBody } from '../../contract/errors.ts'
import type { Caller } from '../../contract/identity.ts'
import type { JsonSchema, MaybePromise } from '../../contract/json.ts'
import type { ToolResult } from '../../contract/tool.ts'
import type { Parameters, QueryValues } from './parameters.ts'

export type RouteReply =
  { readonly json: string; readonly status?: number | undefined } | { readonly error: ErrorBody }

export interface RouteCallOptions {
  readonly dryRun?: boolean | undefined
  /** The reply's body. By default it is the result's JSON text, unparsed. */
  readonly render?: (result: ToolResult, callId: string) => string
}

type PathNames<Path extends string> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | PathNames<Tail>
    : Rest
  : never

export interface RouteInput<Path extends string = string, Spec extends Parameters = Parameters> {
  readonly caller: Caller
  readonly params: Readonly<Record<PathNames<Path>, string>>
  readonly query: QueryValues<Spec>
  readonly body: unknown
  /** Calls a tool as the caller, with the options that the request's headers carry. */
  readonly call: (tool: string, args: unknown, options?: RouteCallOptions) => Promise<RouteReply>
}

/** A route as data, so that the server and the OpenAPI document cannot disagree. */
export interface Route<Path extends string = string, Spec extends Parameters = Parameters> {
  /** OpenAPI's `operationId`. */
  readonly id: string
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE'
  readonly path: Path
  readonly summary: string
  readonly query?: Spec
  /**
   * The members that the body may have; others are refused. `'arguments'` means that the body is the tool's
   * arguments.
   */
  readonly body?: Readonly<Record<string, JsonSchema>> | 'arguments'
  /** The tool behind it: the route is documented only for callers who have that tool. */
  readonly tool?: string
  /** The status of a successful call, if not 200. A dry run always gets 200. */
  readonly status?: 201
  /** Lets a request with no credential reach the executor. */
  readonly anonymous?: true
  handle(input: RouteInput<Path, Spec>): MaybePromise<RouteReply>
}

export function route<Path extends string, Spec extends Parameters>(definition: Route<Path, Spec>): Route {
  return definition as unknown as Route
}

export function answer(value: unknown): RouteReply {
  return { json: JSON.stringify(value) }
}

/** Every built-in tool answers with one block of JSON text. */
export function textOf({ content: [block] }: ToolResult): string {
  return block?.type === 'text' ? block.text : 'null'
}
