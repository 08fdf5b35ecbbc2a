export interface Limits {
  readonly bodyBytes: number
  readonly jsonDepth: number
  readonly filterConditions: number
  readonly defaultPageRows: number
  readonly maxPageRows: number
  /** The most rows that `find` returns in code when it has no `limit`, and that includes may add to a page. */
  readonly findRows: number
  /** The size at which a page of `search_records` is cut, to spare the model's context. */
  readonly mcpPageBytes: number
  readonly batchOperations: number
  readonly changedRows: number
  readonly lockTimeoutMs: number
  readonly statementTimeoutMs: number
  readonly callTimeoutMs: number
  readonly policyTimeoutMs: number
  /** Requests in progress on one engine, past which it answers 503. */
  readonly concurrentRequests: number
}

export const DEFAULT_LIMITS: Limits = {
  bodyBytes: 4 * 1024 * 1024,
  jsonDepth: 64,
  filterConditions: 200,
  defaultPageRows: 50,
  maxPageRows: 1_000,
  findRows: 10_000,
  mcpPageBytes: 64 * 1024,
  batchOperations: 1_000,
  changedRows: 10_000,
  lockTimeoutMs: 2_000,
  statementTimeoutMs: 10_000,
  callTimeoutMs: 30_000,
  policyTimeoutMs: 5_000,
  concurrentRequests: 1_000,
}
