import { randomInt } from 'node:crypto'
import { isEngineError, messageOf } from '../../contract/errors.ts'
import { isObject } from '../../util/json.ts'
import type { DataRequest, HookOutcome, ReplyMessage, Report, StartMessage } from './guest.ts'
import type { HookSource, Sandbox } from './sandbox.ts'

export interface Host {
  serve(request: DataRequest): Promise<unknown>
  log(line: string): void
}

export type Ending = Exclude<HookOutcome, { kind: 'requestFailed' }>

/** Runs a hook's module to its end. Throws only what `serve` threw and the hook did not handle. */
export async function runModule(
  sandbox: Sandbox,
  source: HookSource,
  call: Omit<StartMessage, 'seed'>,
  host: Host,
): Promise<Ending> {
  const failures = new Map<number, unknown>()

  async function answer(request: DataRequest): Promise<ReplyMessage> {
    const { id } = request
    try {
      return { id, value: await host.serve(request) }
    } catch (error) {
      failures.set(id, error)
      const { code, message, hint } = isEngineError(error)
        ? error
        : { code: 'engine.internal', message: 'The request failed.', hint: undefined }
      return { id, error: { code, message, hint } }
    }
  }

  async function converse(): Promise<HookOutcome> {
    const guest = await sandbox.openGuest()
    const seed = Array.from({ length: 4 }, () => randomInt(2 ** 32))
    const queue: DataRequest[] = []
    let report: Report = guest.start(source, toJson({ ...call, seed }))
    for (;;) {
      for (const line of report.logs) host.log(line)
      if (report.outcome) {
        if (report.outcome.kind !== 'fault') guest.release()
        return report.outcome
      }
      for (const request of report.requests) queue.push(request)
      // One at a time and in order, since they share a transaction.
      const next = queue.shift()
      if (!next) return { kind: 'fault', message: 'It waits on a promise that nothing will ever settle.' }
      report = guest.reply(toJson(await answer(next)))
    }
  }

  const outcome = await converse().catch(faultOf)
  if (outcome.kind === 'requestFailed') throw failures.get(outcome.id)
  return outcome
}

/** JSON in which a number that JSON cannot hold is text, as the engine itself gives it. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (_key, part: unknown) =>
    typeof part === 'bigint' || (typeof part === 'number' && !Number.isFinite(part)) ? String(part) : part,
  )
}

function faultOf(error: unknown): HookOutcome {
  // The library gives what the guest threw as the cause.
  const thrown = error instanceof Error && isObject(error.cause) ? error.cause : undefined
  if (typeof thrown?.stack !== 'string') return { kind: 'fault', message: messageOf(error) }
  return { kind: 'fault', message: `${String(thrown.name)}: ${String(thrown.message)}`, stack: thrown.stack }
}
