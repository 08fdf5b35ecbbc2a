import type { DataAccess, Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import type { Log } from '../../contract/log.ts'
import type { HookRunner } from './hook-runner.ts'
import { DATA_METHODS, type DataRequest } from './guest.ts'
import { runModule, toJson } from './run-module.ts'
import type { HookSource, Sandbox } from './sandbox.ts'

export interface HookModule extends HookSource {
  readonly hooks: ReadonlySet<string>
}

const MAX_REFUSAL_LENGTH = 2_000

export function createHookRunner(
  sandbox: Sandbox,
  modules: ReadonlyMap<string, HookModule>,
  log: Log,
): HookRunner {
  return {
    has: (object, hook) => modules.get(object)?.hooks.has(hook) ?? false,

    async run(hook, input, dataAccess) {
      const { object } = input
      const module = modules.get(object)
      if (!module?.hooks.has(hook)) return input.data
      const ending = await runModule(
        sandbox,
        module,
        { hook, input },
        { serve: (request) => serve(dataAccess, request), log: (line) => log.info({ object, hook }, line) },
      )
      if (ending.kind === 'done') return ending.value ? keepUntouched(input.data, ending.value) : input.data
      if (ending.kind === 'refused') {
        throw new EngineError('hook.refused', {
          message: ending.message.slice(0, MAX_REFUSAL_LENGTH) || `The ${hook} hook of "${object}" refused.`,
          hint: ending.hint?.slice(0, MAX_REFUSAL_LENGTH),
        })
      }
      log.error(
        { object, hook, file: module.file, reason: ending.message, stack: ending.stack },
        'A hook failed',
      )
      throw new EngineError('hook.failed', {
        message: `The ${hook} hook of "${object}" failed, so the write was refused.`,
        hint: "The cause is in the server's log. Tell the operator; the same call is likely to fail again.",
      })
    },

    close: () => sandbox.close(),
  }
}

function serve(dataAccess: DataAccess, { method, args }: DataRequest): Promise<unknown> {
  const name = DATA_METHODS.find((known) => known === method)
  if (!name) throw new EngineError('hook.failed', { message: 'A hook asked for an unknown operation.' })
  // The engine validates these arguments as it does any caller's.
  const methods = dataAccess as Record<typeof name, (...args: unknown[]) => Promise<unknown>>
  return methods[name](...args.map((argument) => argument ?? undefined))
}

/** A value that the hook left alone is written as it came, not as JSON would carry it (`-0`, a Buffer). */
function keepUntouched(sent: Row | null, returned: Row): Row {
  return Object.fromEntries(
    Object.entries(returned).map(([field, value]) => {
      const untouched = sent && Object.hasOwn(sent, field) && toJson(sent[field]) === toJson(value)
      return [field, untouched ? sent[field] : value]
    }),
  )
}
