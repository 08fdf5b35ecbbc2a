/** Sent to the guest once, to start it. Without `hook` it only loads the module and lists its exports. */
export interface StartMessage {
  readonly seed: readonly number[]
  readonly hook?: string
  readonly input?: object
}

/** Answers the request of that `id`. */
export type ReplyMessage =
  | { readonly id: number; readonly value: unknown }
  | { readonly id: number; readonly error: { code: string; message: string; hint?: string | undefined } }

export interface DataRequest {
  readonly id: number
  readonly method: string
  readonly args: readonly unknown[]
}

export type HookOutcome =
  | { readonly kind: 'done'; readonly value: Record<string, unknown> | null }
  | { readonly kind: 'refused'; readonly message: string; readonly hint?: string }
  | { readonly kind: 'requestFailed'; readonly id: number }
  | { readonly kind: 'fault'; readonly message: string; readonly stack?: string }

/** What the guest has to say after each turn. With no outcome, it is still waiting. */
export interface Report {
  readonly requests: readonly DataRequest[]
  readonly logs: readonly string[]
  readonly outcome?: HookOutcome
}

export const DATA_METHODS = ['find', 'findOne', 'aggregate', 'create', 'update', 'delete'] as const

/**
 * Runs inside QuickJS before the hook's module. The guest is given no host function at all: the host hands it
 * JSON text through `prepare` and `reply`, and collects JSON text through `report`.
 */
export const GUEST_SOURCE = `(() => {
  'use strict'
  const { parse, stringify } = JSON
  const FAULTS = [TypeError, ReferenceError, SyntaxError, RangeError, URIError, EvalError, InternalError]
  const waiting = new Map(), failures = new Map()
  let requests = [], logs = [], logged = 0, lastId = 0, outcome, refusal, finish

  // JSON would turn NaN into null, and drop the undefined that makes a filter match every row.
  const encode = (value) => stringify(value, (key, part) => {
    if (typeof part === 'bigint') return String(part)
    if (typeof part === 'number' && !isFinite(part)) throw new TypeError(key + ' is ' + part)
    if (typeof part === 'function' || part instanceof Promise) throw new TypeError(key + ' is a function or a promise')
    if (part && (key === 'filter' || key === 'ifMatch')) stringify(part, (name, term) => {
      if (term === undefined) throw new TypeError(name + ' is undefined in ' + key)
      return typeof term === 'bigint' ? 0 : term
    })
    return part
  })

  // Knows whether anyone looked at it, so that a write which fails unseen still refuses the call.
  class Answer extends Promise {
    then(...handlers) { this.seen = true; return super.then(...handlers) }
  }

  const dataAccess = {}
  for (const method of ${JSON.stringify(DATA_METHODS)}) dataAccess[method] = (...args) => {
    while (args.length && args.at(-1) === undefined) args.pop()
    const id = ++lastId, entry = {}
    requests.push(encode({ id, method, args }))
    waiting.set(id, entry)
    return entry.answer = new Answer((resolve, reject) => Object.assign(entry, { resolve, reject }))
  }

  const log = (...parts) => {
    if (logged++ < 100) logs.push(parts.map((part) =>
      typeof part === 'object' && !(part instanceof Error) ? stringify(part) : String(part)).join(' ').slice(0, 2000))
  }
  globalThis.console = { log, info: log, warn: log, error: log, debug: log }
  const commonJs = globalThis.module = { exports: globalThis.exports = {} }

  function outcomeOf(thrown) {
    if (failures.has(thrown)) return { kind: 'requestFailed', id: failures.get(thrown).id }
    const message = typeof thrown === 'string' ? thrown : thrown?.message
    if (typeof message === 'string' && !FAULTS.some((Fault) => thrown instanceof Fault)) {
      return { kind: 'refused', message }
    }
    return { kind: 'fault', message: String(thrown ?? 'out of memory, or nothing was thrown'), stack: thrown?.stack }
  }

  async function run(module, { hook, input }) {
    const { default: grouped = {}, ...named } = await module
    // What is not an object of hooks keeps the name "default", and start-up refuses it.
    const hooksIn = (value) => (value?.constructor === Object ? value : { default: value })
    const exports = { ...hooksIn(commonJs.exports), ...hooksIn(grouped), ...named }
    if (!hook) return () => Object.fromEntries(Object.keys(exports).map((name) => [name, typeof exports[name]]))
    const setsValues = hook.startsWith('before') && input.data
    const ctx = {
      ...input,
      dataAccess,
      get changes() { return ctx.data },
      set changes(values) { ctx.data = values },
      refuse(message = '', hint) {
        refusal ??= { kind: 'refused', message: String(message), hint: hint ? String(hint) : undefined }
        throw new Error(message)
      },
    }
    if (!setsValues) Object.freeze(ctx.data)
    const returned = await exports[hook](ctx)
    const values = typeof returned === 'object' && returned !== ctx ? returned : null
    return () => (setsValues ? { ...ctx.data, ...values } : null)
  }

  return {
    // Every run starts from the same memory, so it would draw the same numbers. This is sfc32.
    prepare(text) {
      const message = parse(text)
      let [a, b, c, d] = message.seed
      Math.random = () => {
        const t = (a + b + d++) >>> 0
        a = b ^ (b >>> 9), b = (c + (c << 3)) | 0, c = (((c << 21) | (c >>> 11)) + t) | 0
        return t / 2 ** 32
      }
      return (module) => void run(module, message).then((result) => { finish = result }, (thrown) => { outcome = outcomeOf(thrown) })
    },
    reply(text) {
      const { id, value, error } = parse(text), { answer, resolve, reject } = waiting.get(id)
      waiting.delete(id)
      if (!error) return resolve(value)
      const failure = Object.assign(new Error(error.message), error)
      // Once the hook has returned, nothing of it can still handle a failure.
      if (finish) outcome = { kind: 'requestFailed', id }
      failures.set(failure, { id, answer })
      reject(failure)
    },
    report() {
      if (finish && !outcome && waiting.size === 0) {
        const unseen = [...failures.values()].find(({ answer }) => !answer.seen)
        outcome = unseen ? { kind: 'requestFailed', id: unseen.id } : { kind: 'done', value: finish() }
      }
      const text = '{"requests":[' + requests + '],' + encode({ logs, outcome: refusal ?? outcome }).slice(1)
      requests = [], logs = []
      return text
    },
  }
})()`
