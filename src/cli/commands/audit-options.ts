import type { Progress } from '../../contract/tool.ts'
import type { Terminal } from '../output/terminal.ts'

const UNIT_MS = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 }
const PROGRESS_INTERVAL_MS = 2_000

export const TIME_HELP = 'ISO 8601 (UTC unless it has an offset), or an age such as 15m, 2h or 30d'

/** The filters that every command over recorded calls takes. */
export const CALL_FILTERS = {
  call: { value: 'id', help: 'only this call' },
  run: { value: 'id', help: 'only this run' },
  actor: { value: 'id', help: 'only what this credential did' },
  subject: { value: 'id', help: 'only what was done for this identity' },
  tool: { value: 'name', help: 'only calls of this tool' },
  from: { value: 'time', help: `only from this time: ${TIME_HELP}` },
  to: { value: 'time', help: 'only up to this time' },
} as const

export function callFilter(options: Record<keyof typeof CALL_FILTERS, string | undefined>) {
  const { call, run, actor, subject, tool, from, to } = options
  return { callId: call, runId: run, actor, subject, tool, from: from && timeOf(from), to: to && timeOf(to) }
}

/** Converts an age such as `2h` to a time. Any other text is passed on for the engine to validate. */
export function timeOf(text: string): string | Date {
  const [, amount, unit] = /^(\d+)([smhdw])$/.exec(text) ?? []
  return unit ? new Date(Date.now() - Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS]) : text
}

/** Prints progress on standard error, but only if the work takes a while. */
export function progressOn(terminal: Terminal, what: string): (update: Progress) => void {
  let reportedAt = Date.now()
  return ({ progress, total }) => {
    if (Date.now() - reportedAt < PROGRESS_INTERVAL_MS) return
    reportedAt = Date.now()
    terminal.warn(`${what}: ${progress}${total === undefined ? '' : ` of ${total}`}`)
  }
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}
