import { trace } from '@opentelemetry/api'
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { objects, refund, rep, rows, sql } from '../support/shop.ts'

const exporter = new InMemorySpanExporter()
const allow = () => ({ allow: true })

let app
beforeAll(async () => {
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  )
  const config = { auth: { source: { 'sk-rep': rep } } }
  app = await startEngine({
    sql,
    objects,
    config,
    tools: [refund],
    policies: [{ name: 'p', decide: allow, review: allow }],
  })
  await app.db.script(rows)
  await app.call(rep, 'refund', { invoice_id: 1, amount: 5 })
  await app.call(rep, 'no_such_tool')
})
afterAll(async () => {
  await app.close()
  trace.disable()
})

test('a call has a span, with one for each stage', () => {
  const spans = exporter.getFinishedSpans()
  const [call, refused] = spans.filter(({ name }) => name === 'toolweave.call')
  const stages = spans.filter((span) => span.parentSpanContext?.spanId === call.spanContext().spanId)
  expect(stages.map(({ name }) => name.split('.')[1])).toEqual([
    'admit',
    'validate',
    'decide',
    'execute',
    'review',
    'commit',
  ])
  expect(refused.attributes['error.type']).toBe('tool.notFound')
})

test('metrics count calls by tool and outcome, and a caller cannot add a series', async () => {
  const { body } = await app.engine.app.inject({
    url: '/metrics',
    headers: { authorization: 'Bearer sk-rep' },
  })
  expect(body).toContain('toolweave_call_duration_seconds_count{tool="refund",outcome="ok"} 1')
  expect(body).toContain('toolweave_call_duration_seconds_count{tool="unknown",outcome="tool.notFound"} 1')
})
