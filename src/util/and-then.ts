import type { MaybePromise } from '../contract/json.ts'

/** Like `Promise.then`, but synchronous when `value` is not a promise. */
export function andThen<A, B>(value: MaybePromise<A>, next: (value: A) => MaybePromise<B>): MaybePromise<B> {
  return value instanceof Promise ? value.then(next) : next(value)
}
