import assert from 'node:assert/strict'
import type { Change } from '../contract/data.ts'
import { isObject } from '../util/json.ts'
import type { TestCall, TestVerdict } from './caller.ts'

/** A partial change. `before` and `after` need only the fields to compare. */
export type ExpectedChange = Partial<Change>

export function assertVerdict({ verdict, error }: TestCall, expected: TestVerdict): void {
  const reason = error ? ` (${error.code}: ${error.message})` : ''
  assert.equal(verdict, expected, `Expected the verdict "${expected}", but it was "${verdict}"${reason}`)
}

/** Asserts that the call made exactly these changes, in this order. */
export function assertChanges({ changes }: TestCall, expected: readonly ExpectedChange[]): void {
  assert.deepEqual(
    changes.map((change, index) => partLike(change, expected[index])),
    expected,
  )
}

function partLike(change: Change, expected: ExpectedChange | undefined): unknown {
  if (!expected) return change
  const [before, after] = [pick(change.before, expected.before), pick(change.after, expected.after)]
  return pick({ ...change, before, after }, expected)
}

function pick(actual: unknown, wanted: unknown): unknown {
  if (!isObject(actual) || !isObject(wanted)) return actual
  return Object.fromEntries(Object.keys(wanted).map((key) => [key, actual[key]]))
}
