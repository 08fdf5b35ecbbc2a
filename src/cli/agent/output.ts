import type { AgentCall, AgentEvent, AgentResult, AgentStream } from '../../agent/index.ts'
import { escapeLines, escapeText, safeJson } from '../output/render.ts'
import type { Terminal } from '../output/terminal.ts'

const MAX_LINE_LENGTH = 160

/** Streams the model's text to standard output, unless `quiet`, and its tool calls to standard error. */
export async function showProgress(
  events: AgentStream<AgentEvent>,
  terminal: Terminal,
  quiet: boolean,
): Promise<AgentResult> {
  let isMidLine = false
  for await (const event of events) {
    if (event.type === 'text-delta' && !quiet) {
      terminal.stdout.write(escapeLines(event.text))
      isMidLine = !event.text.endsWith('\n')
    }
    if (isMidLine && (event.type === 'step-finish' || event.type === 'finish')) {
      terminal.print()
      isMidLine = false
    }
    if (event.type === 'start') terminal.warn(`Run ${event.runId}`)
    if (event.type === 'tool-call')
      terminal.warn(oneLine(`> ${event.call.tool} ${safeJson(event.call.args)}`))
    if (event.type === 'tool-result' || event.type === 'tool-held') terminal.warn(describeOutcome(event.call))
  }
  return events.result
}

export function showResult(
  { runId, status, steps, usage, held, error }: AgentResult,
  terminal: Terminal,
  isKept: boolean,
): void {
  const count = steps.length === 1 ? '1 step' : `${steps.length} steps`
  terminal.warn(`The run is ${status} after ${count} and ${usage.totalTokens} tokens.`)
  if (error) terminal.warn(error.message)
  for (const { tool, approvalKey } of held) {
    terminal.warn(
      `To decide on ${escapeText(tool)}: weave approvals approve ${approvalKey?.slice(0, 12)} (or reject)`,
    )
  }
  if (isKept)
    terminal.warn(`To go on: weave agent --resume ${runId}${status === 'completed' ? ' "<task>"' : ''}`)
}

function describeOutcome({ tool, outcome, output = '' }: AgentCall): string {
  return oneLine(`< ${tool} ${outcome}: ${output}`)
}

function oneLine(text: string): string {
  return escapeText(
    text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH).toWellFormed()}…` : text,
  )
}
