import { context, type Span, SpanStatusCode, trace } from '@opentelemetry/api'

export type Stage = 'admit' | 'validate' | 'decide' | 'approval' | 'execute' | 'review' | 'commit'

const tracer = trace.getTracer('toolweave')

/** A call's span, with one child for each stage. It does nothing until the host registers a tracer provider. */
export class CallTrace {
  readonly #root: Span
  #stage: Span | undefined

  private constructor(root: Span) {
    this.#root = root
  }

  static start(callId: string, transport: string): CallTrace | undefined {
    const root = tracer.startSpan('toolweave.call')
    if (!root.isRecording()) return undefined
    return new CallTrace(
      root.setAttributes({ 'toolweave.call_id': callId, 'toolweave.transport': transport }),
    )
  }

  enter(stage: Stage): void {
    this.#stage?.end()
    this.#stage = tracer.startSpan(`toolweave.${stage}`, {}, trace.setSpan(context.active(), this.#root))
  }

  end(tool: string, errorCode: string | undefined): void {
    this.#stage?.end()
    this.#root.setAttribute('gen_ai.tool.name', tool)
    if (errorCode) this.#root.setAttribute('error.type', errorCode).setStatus({ code: SpanStatusCode.ERROR })
    this.#root.end()
  }
}
