import { EngineError } from '../../contract/errors.ts'
import { invalidQuery } from '../../filter/query-scope.ts'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'

/** An ignored option, such as `where` for `filter`, would answer with the wrong rows. */
export function checkKeys(options: unknown, known: readonly string[], what: string): void {
  if (!isObject(options))
    throw invalidQuery(`${what} must be an object.`, `Its keys are ${known.join(', ')}.`)
  for (const key in options) {
    if (!known.includes(key))
      throw invalidQuery(`${what} has no option "${key.slice(0, 100)}".`, suggestName(key, known))
  }
}

export function checkCount(
  name: string,
  value: number | undefined,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
): void {
  if (value === undefined) return
  if (!Number.isSafeInteger(value) || value < min) {
    throw invalidQuery(`"${name}" must be a whole number, ${min} or more.`, 'Leave it out for the default.')
  }
  if (value <= max) return
  throw new EngineError('limit.exceeded', {
    message: `"${name}" may be at most ${max}.`,
    hint: 'Ask for less, and follow nextCursor for the rest.',
  })
}
