import { JSON_OPTION } from '../command.ts'
import { CommandError } from '../command-error.ts'
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { AgentModel, AgentResult } from '../../agent/index.ts'
import type { Approvals } from '../../contract/approval.ts'
import type { Principal } from '../../contract/identity.ts'
import { AGENT_KEY_ENV, agentKey } from '../agent/key.ts'
import { showProgress, showResult } from '../agent/output.ts'
import { readRunFile, removeRunFile, writeRunFile } from '../agent/run-files.ts'
import { defineCommand, type OpenEngine } from '../command.ts'
import { operatorName } from '../operator.ts'
import type { Terminal } from '../output/terminal.ts'
import { findSubject } from './call.ts'

const POLL_MS = 1_000
const EXIT_PAUSED = 3

export const commands = [
  defineCommand({
    name: 'agent',
    summary: `Give a task to the config's agent.model, with the tools of an identity. A held run exits with ${EXIT_PAUSED}.`,
    args: { task: { help: 'what to do; with --resume, a follow-up', optional: true } },
    options: {
      as: { value: 'identity', help: `as for \`weave call\` (default: the holder of ${AGENT_KEY_ENV})` },
      resume: { value: 'run', help: 'go on with a run that was held, stopped or kept' },
      wait: { help: 'when a call is held, wait for the decision and go on' },
      keep: { help: "keep a finished run's state, for a follow-up" },
      workspace: { value: 'folder', help: 'add the file and command tools, confined to this folder' },
      maxSteps: { value: 'count', type: 'integer', help: 'in place of agent.maxSteps' },
      json: JSON_OPTION,
    },
    needs: 'engine',
    interactive: true,
    async run({ args: { task }, options, terminal, ...opened }) {
      const { engine, settings, project } = opened
      if (!settings.agent) {
        throw new CommandError(
          'The config names no model.',
          "Add `agent: { model: anthropic('<model id>') }`, or any other AI SDK model.",
        )
      }
      if (task === undefined && options.resume === undefined)
        throw new CommandError('Give a task, or --resume <run>.')
      const saved = options.resume === undefined ? undefined : await readRunFile(project.root, options.resume)
      const as = options.as ?? saved?.as
      const subject = await (as === undefined ? keyHolder(opened, terminal) : findSubject(opened, as))
      if (saved && saved.subjectId !== subject.id) {
        throw new CommandError(`This run is ${saved.subjectId}'s, and holds what they have read.`)
      }

      const { Agent, AgentError, createFileSystemTools } = await import('../../agent/index.ts')
      const runId = task === undefined && options.resume !== undefined ? options.resume : randomUUID()
      // The actor is part of an approval's key, so it must be the same whoever resumes the run.
      const actor = { key: 'weave-agent', label: operatorName(terminal), onBehalfOf: subject.id }
      let result: AgentResult
      try {
        const agent = new Agent({
          model: settings.agent.model as AgentModel,
          instructions: settings.agent.instructions,
          maxSteps: options.maxSteps ?? settings.agent.maxSteps,
          tools: [
            ...engine.tools.forAgent({ subject, actor }),
            ...(options.workspace === undefined ? [] : createFileSystemTools({ rootDir: options.workspace })),
          ],
          state: saved?.state,
          onState: (state) => writeRunFile(project.root, runId, { as, subjectId: subject.id, state }),
        })
        const work = (goal?: string) =>
          showProgress(agent.streamEvents(goal, { runId, signal: terminal.signal }), terminal, options.json)
        result = await work(task)
        while (options.wait && (await isDecided(result, engine.tools.executor.approvals, terminal)))
          result = await work()
      } catch (error) {
        throw error instanceof AgentError ? new CommandError(error.message) : error
      }

      const isKept = result.status !== 'completed' || options.keep
      if (!isKept) await removeRunFile(project.root, runId)
      if (options.resume !== undefined && options.resume !== runId && result.status === 'completed') {
        await removeRunFile(project.root, options.resume)
      }
      const { state, ...report } = result
      if (options.json) terminal.json(report)
      else showResult(result, terminal, isKept)
      return result.status === 'completed' ? 0 : result.status === 'paused' ? EXIT_PAUSED : 1
    },
  }),
]

/** The run is limited to the key's scopes, as it would be over MCP. */
async function keyHolder({ engine, settings }: OpenEngine, terminal: Terminal): Promise<Principal> {
  const key = agentKey(AGENT_KEY_ENV, settings, terminal)
  if (!key)
    throw new CommandError('There is nobody to work as.', `Give --as <identity>, or set ${AGENT_KEY_ENV}.`)
  const { subject, scopes } = await engine.auth.authenticate({ authorization: `Bearer ${key}` })
  return { ...subject, scopes }
}

/** Waits until one of a run's held calls is no longer pending. False if none is held, or on an interrupt. */
async function isDecided(
  { status, held }: AgentResult,
  approvals: Approvals,
  terminal: Terminal,
): Promise<boolean> {
  if (status !== 'paused') return false
  terminal.warn('Waiting for a decision.')
  while (await sleep(POLL_MS, true, { signal: terminal.signal }).catch(() => false)) {
    for (const { approvalKey } of held) {
      if ((await approvals.query({ approvalKey, status: 'pending' })).rows.length === 0) return true
    }
  }
  return false
}
