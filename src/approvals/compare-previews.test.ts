import { beforeAll, expect, test } from 'vitest'
import { catalogOf } from '../../test/support/catalog.ts'
import { objects, sql } from '../../test/support/shop.ts'
import { comparePreviews } from './compare-previews.ts'

let catalog
beforeAll(async () => {
  catalog = await catalogOf({ sql, objects })
})

const FIRST = Date.parse('2030-01-01T10:00:00Z')
const SECOND = Date.parse('2030-01-01T11:00:00Z')
const [U1, U2, U3] = ['1', '2', '3'].map((digit) => `${digit.repeat(8)}-aaaa-4aaa-8aaa-aaaaaaaaaaaa`)

const create = (object, written, filled = {}) => ({
  operation: 'create',
  table: `public.${object}`,
  object,
  before: null,
  after: { id: '1', ...written, ...filled },
  written: Object.keys(written),
})
const update = (written, before = {}) => ({
  ...create('invoice', written),
  operation: 'update',
  before: { id: '1', ...before },
  after: { id: '1', ...before, ...written },
})
const note = (text) => [update({ note: text })]

function differences(shown, now, more = {}) {
  const run = (changes, atMs) => ({
    callId: `call-${atMs}`,
    startedAtMs: atMs,
    atMs,
    changes,
    jobs: [],
    fetched: '',
    borrowed: [],
  })
  const found = comparePreviews(
    run(shown, FIRST),
    { ...run(now, SECOND), ...more },
    { catalog, ignoreFields: ['margin'] },
  )
  return found.map(({ field, note }) => field?.name ?? note)
}

test.each([
  ['the same text', note('7 parcels'), note('7 parcels')],
  ['a time that moved with the clock', note('at 2030-01-01T10:00:00Z'), note('at 2030-01-01T11:00:00Z')],
  ['a due date that moved with the clock', note('2030-02-01 10:00:00+00'), note('2030-02-01 11:00:00+00')],
  ['the present in seconds', note(`${FIRST / 1000}`), note(`${SECOND / 1000}`)],
  ["the call's own id", note(`by call-${FIRST}`), note(`by call-${SECOND}`)],
  ['a stamp', [update({ updated_at: 'a' })], [update({ updated_at: 'b' })]],
  ['an ignored field', [update({ note: 'n' }, { margin: '1' })], [update({ note: 'n' }, { margin: '2' })]],
  [
    'a default that varies',
    [create('refund', {}, { reference: U1 })],
    [create('refund', {}, { reference: U2 })],
  ],
  [
    'an unpinned key, and what refers to it',
    [create('invoice', {}), create('line', { invoice_id: '1' })],
    [create('invoice', {}, { id: '2' }), create('line', { invoice_id: '2' })],
  ],
  [
    'a fresh UUID in a unique field, and in text',
    [create('customer', { email: U1, name: `see ${U1}` })],
    [create('customer', { email: U2, name: `see ${U2}` })],
  ],
])('may differ: %s', (_, shown, now) => {
  expect(differences(shown, now)).toEqual([])
})

test.each([
  ['a number in text', note('1 parcels'), note('2 parcels'), 'invoice.note'],
  [
    'a time that moved further than the clock',
    note('2030-01-01T10:00:00Z'),
    note('2030-01-01T12:00:00Z'),
    'invoice.note',
  ],
  ['a number that moved as the clock did', note('1000000000'), note('1000003600'), 'invoice.note'],
  [
    'the state of the row before',
    [update({ note: 'n' }, { total: '1' })],
    [update({ note: 'n' }, { total: '2' })],
    'invoice.total',
  ],
  [
    'a constant default',
    [create('invoice', {}, { status: 'open' })],
    [create('invoice', {}, { status: 'paid' })],
    'invoice.status',
  ],
  ['a UUID in a field that is not unique', note(U1), note(U2), 'invoice.note'],
  [
    'a number that moved with an unpinned key',
    [create('invoice', { note: '1' })],
    [create('invoice', { note: '2' }, { id: '2' })],
    'invoice.note',
  ],
  [
    'a reference that stays while its new row moves',
    [create('invoice', {}), create('line', { invoice_id: '1' })],
    [create('invoice', {}, { id: '2' }), create('line', { invoice_id: '1' })],
    'line.invoice_id',
  ],
  [
    'a fresh UUID that is not the one of the new row',
    [create('customer', { email: U1, name: U1 })],
    [create('customer', { email: U2, name: U3 })],
    'customer.name',
  ],
  ['one more row', note('n'), [...note('n'), ...note('n')], 'It changes other rows.'],
])('may not differ: %s', (_, shown, now, want) => {
  expect(differences(shown, now)).toEqual([want])
})

test('a UUID that the handler looked up is not fresh', () => {
  const withEmail = (email) => [create('customer', { email })]
  expect(differences(withEmail(U1), withEmail(U2), { borrowed: [U2] })).toEqual(['customer.email'])
})

test('jobs and fetched rows are bound too', () => {
  expect(differences([], [], { jobs: [{ job: 'mail', payload: 1 }], fetched: 'other' })).toEqual([
    expect.stringContaining('fetched by id'),
    expect.stringContaining('jobs differ'),
  ])
})
