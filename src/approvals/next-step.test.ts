import { expect, test } from 'vitest'
import { nextStep } from './next-step.ts'

const NOW = Date.parse('2030-01-01T00:00:00Z')
const PAST = { expiresAt: '2029-12-31T00:00:00Z' }
const RESULT = { result: { content: [] } }
const tolerance: any = { catalog: { tables: new Map(), objects: new Map() }, ignoreFields: [] }
const rule = { policy: 'large' }
const preview = { callId: 'call', atMs: NOW, changes: [], jobs: [], fetched: 'rows', borrowed: [] }

const entry = (status, more = {}) => ({
  status,
  rules: [rule],
  expiresAt: '2030-01-02T00:00:00Z',
  evidence: { preview },
  ...more,
})

const CALLS = {
  allowed: { rules: [], preview: null, onApproval: false },
  same: { rules: [rule], preview, onApproval: false },
  changed: { rules: [rule], preview: { ...preview, fetched: 'other rows' }, onApproval: false },
  newRule: { rules: [rule, { policy: 'night' }], preview, onApproval: false },
  onApproval: { rules: [], preview, onApproval: true },
}

// biome-ignore format: a table
const TABLE = [
  // entry                                                   allowed    same       changed    newRule    onApproval
  ['none',             undefined,                            'proceed', 'ask',     'ask',     'ask',     'overtaken'],
  ['pending',          entry('pending'),                     'close',   'wait',    'ask',     'ask',     'overtaken'],
  ['approved',         entry('approved'),                    'close',   'spend',   'ask',     'ask',     'spend'],
  ['rejected',         entry('rejected'),                    'deny',    'deny',    'deny',    'deny',    'overtaken'],
  ['executed',         entry('executed'),                    'proceed', 'ask',     'ask',     'ask',     'overtaken'],
  ['failed',           entry('failed'),                      'proceed', 'ask',     'ask',     'ask',     'overtaken'],
  ['old approval',     entry('approved', PAST),              'proceed', 'ask',     'ask',     'ask',     'overtaken'],
  ['old rejection',    entry('rejected', PAST),              'proceed', 'ask',     'ask',     'ask',     'overtaken'],
  ['ran on approval',  entry('executed', RESULT),            'collect', 'collect', 'collect', 'collect', 'overtaken'],
  ['old result',       entry('executed', { ...RESULT, ...PAST }), 'proceed', 'ask', 'ask',    'ask',     'overtaken'],
  ['collected result', entry('executed', { ...RESULT, evidence: { collected: true } }), 'proceed', 'ask', 'ask', 'ask', 'overtaken'],
] as any[]

test.each(TABLE)('entry: %s', (_, stored, ...want) => {
  expect(Object.values(CALLS).map((needs) => nextStep(stored, needs, tolerance, NOW).kind)).toEqual(want)
})

test.each([
  ['fewer rules', { rules: [rule, { policy: 'night' }] }, CALLS.same, 'spend'],
  ['another reason', {}, { ...CALLS.same, rules: [{ ...rule, reason: 'new' }] }, 'spend'],
  ['other approvers', {}, { ...CALLS.same, rules: [{ ...rule, approverRoles: ['cfo'] }] }, 'ask'],
  ['no preview then or now', { evidence: { preview: null } }, { ...CALLS.same, preview: null }, 'spend'],
  ['a tool that has become pure', { evidence: { preview: null } }, CALLS.same, 'ask'],
  ['a tool that has ceased to be pure', {}, { ...CALLS.same, preview: null }, 'ask'],
])('an approved entry, with %s', (_, more, needs, want) => {
  expect(nextStep(entry('approved', more) as any, needs, tolerance, NOW).kind).toBe(want)
})
