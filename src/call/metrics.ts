import type { Counter, Histogram, Registry } from 'prom-client'

export interface Metrics {
  /** `tool` is a registered name, so that callers cannot add series. */
  observe(tool: string, outcome: string, seconds: number): void
  refused(code: string): void
  render(): Promise<{ contentType: string; body: string }>
}

interface Instruments {
  readonly registry: Registry
  readonly durations: Histogram
  readonly refusals: Counter
}

const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10]
const BUFFERED = 4_096

async function loadInstruments(): Promise<Instruments> {
  const { Counter, collectDefaultMetrics, Histogram, Registry } = await import('prom-client')
  const registry = new Registry()
  collectDefaultMetrics({ register: registry })
  const registers = [registry]
  return {
    registry,
    durations: new Histogram({
      name: 'toolweave_call_duration_seconds',
      help: 'Calls by tool and outcome (ok, or the error code), and how long they took.',
      labelNames: ['tool', 'outcome'],
      buckets: BUCKETS,
      registers,
    }),
    refusals: new Counter({
      name: 'toolweave_refused_requests_total',
      help: 'Requests that a transport turned away before any call.',
      labelNames: ['code'],
      registers,
    }),
  }
}

/** Observations wait in a buffer, which keeps the library out of start-up and off each call's path. */
export function createMetrics(): Metrics {
  let instruments: Promise<Instruments> | undefined
  let calls = new Map<string, Map<string, number[]>>()
  let refusals = new Map<string, number>()
  let waiting = 0

  async function drain(): Promise<Instruments> {
    const [timed, counted] = [calls, refusals]
    calls = new Map()
    refusals = new Map()
    waiting = 0
    const loaded = await (instruments ??= loadInstruments())
    for (const [tool, outcomes] of timed) {
      for (const [outcome, samples] of outcomes) {
        const series = loaded.durations.labels({ tool, outcome })
        for (const seconds of samples) series.observe(seconds)
      }
    }
    for (const [code, count] of counted) loaded.refusals.inc({ code }, count)
    return loaded
  }

  return {
    observe(tool, outcome, seconds) {
      calls
        .getOrInsertComputed(tool, () => new Map())
        .getOrInsert(outcome, [])
        .push(seconds)
      if (++waiting >= BUFFERED) void drain()
    },
    refused: (code) => void refusals.set(code, (refusals.get(code) ?? 0) + 1),
    async render() {
      const { registry } = await drain()
      return { contentType: registry.contentType, body: await registry.metrics() }
    },
  }
}
