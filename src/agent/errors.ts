export type AgentErrorCode =
  | 'agent.invalidOptions'
  | 'agent.invalidState'
  | 'agent.invalidGoal'
  | 'agent.busy'
  | 'agent.maxSteps'
  | 'agent.maxTokens'
  | 'agent.maxOutputTokens'
  | 'agent.maxPromptTokens'
  | 'agent.timeout'
  | 'agent.aborted'
  | 'agent.modelFailed'
  | 'agent.callUnsettled'
  | 'agent.saveFailed'
  | 'agent.internal'

/** Thrown when an Agent is misused, and set as a result's `error` when a run ends without an answer. */
export class AgentError extends Error {
  readonly code: AgentErrorCode

  constructor(code: AgentErrorCode, message: string, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause })
    this.name = 'AgentError'
    this.code = code
  }

  /** The cause is left out: a provider's error holds the whole request. */
  toJSON(): { code: AgentErrorCode; message: string } {
    return { code: this.code, message: this.message }
  }
}
