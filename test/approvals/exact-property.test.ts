import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { emptyParcels, parcels, pureTool } from './parcels.ts'
import { HOLD, app, approved, call, entryOf, useShop } from './support.ts'

/** What a handler can learn, each a small number. */
const READS = {
  count: async (data) => (await data.find('parcel')).rows.length,
  sum: async (data) =>
    Number(
      (await data.aggregate('parcel', { measures: [{ op: 'sum', field: 'weight' }] })).rows[0].sum_weight,
    ),
  lastId: async (data) =>
    (await data.find('parcel', { sort: [{ field: 'id', dir: 'desc' }], limit: 1 })).rows[0]?.id ?? 0,
  priceById: async (data) => (await data.findOne('rate', 1)).price,
  priceBySearch: async (data) => (await data.find('rate')).rows[0].price,
}

/** What it can write with one. */
const WRITES = {
  parcel: (data, n) => data.create('parcel', { note: `${n} parcels`, weight: n }),
  payment: (data, n) => data.create('payment', { note: `INV000${n}`, amount: 1 }),
  both: async (data, n) => {
    const { id } = await data.create('parcel', { weight: 1 })
    return data.create('payment', { parcel_id: id, note: `parcel ${id} of ${n}`, amount: id })
  },
  payForLast: async (data) => data.create('payment', { parcel_id: (await READS.lastId(data)) || null }),
  reprice: (data, n) => data.update('rate', 1, { price: n }),
}

/** These change no row. */
const HARMLESS = ["SELECT nextval('parcel_id_seq')", "SELECT nextval('payment_id_seq')"]
const PERTURBATIONS = [
  ...HARMLESS,
  'INSERT INTO parcel (weight) VALUES (1)',
  'INSERT INTO payment DEFAULT VALUES',
  'UPDATE parcel SET weight = weight + 1 WHERE id = 1',
  'UPDATE rate SET price = price + 1',
  'DELETE FROM parcel WHERE id = (SELECT max(id) FROM parcel)',
  'INSERT INTO parcel (id, weight) SELECT last_value, 0 FROM parcel_id_seq ON CONFLICT DO NOTHING',
]

useShop({
  ...parcels,
  policies: [
    { name: 'early', decide: ({ args }) => (args.heldBy === 'decide' ? HOLD : { allow: true }) },
    { name: 'late', review: ({ args }) => (args.heldBy === 'review' ? HOLD : { allow: true }) },
  ],
  tools: [
    pureTool('run', async ({ args, dataAccess }) => {
      for (const [read, write] of args.steps) await WRITES[write](dataAccess, await READS[read](dataAccess))
      return {}
    }),
  ],
})

/** Every row, by `object id`. */
async function snapshot() {
  const select = (name) => `SELECT '${name} ' || id AS key, to_json(t) AS row FROM ${name} t`
  const rows = await app.sql(['parcel', 'payment', 'rate'].map(select).join(' UNION ALL '))
  return Object.fromEntries(rows.map(({ key, row }) => [key, JSON.parse(row)]))
}

/** The rows as they would be after `preview`, which must start from the rows as they are. */
function applied(preview, rows) {
  const next = { ...rows }
  for (const { object, id, before, after } of preview) {
    expect(next[`${object} ${id}`] ?? null).toEqual(before)
    next[`${object} ${id}`] = after
  }
  return next
}

/** A new row whose key another has taken gets a new one. That is all that may differ, so compare without it. */
function withoutNewKeys(rows, old) {
  const added = Object.entries<any>(rows).filter(([key]) => !(key in old))
  const parcelAt = (id) => added.findIndex(([key]) => key === `parcel ${id}`)
  return {
    kept: Object.keys(old).map((key) => rows[key]),
    added: added.map(([, { id: _id, reference: _reference, parcel_id, ...row }]) => ({
      ...row,
      parcel: parcelAt(parcel_id) < 0 ? parcel_id : 'new',
    })),
  }
}

test('what commits equals the preview, and an unperturbed retry always commits', async () => {
  const seen = { unperturbed: 0, committed: 0, stale: 0 }
  const step = fc.tuple(fc.constantFrom(...Object.keys(READS)), fc.constantFrom(...Object.keys(WRITES)))
  const scenario = fc.record({
    existing: fc.nat(2),
    heldBy: fc.constantFrom('decide', 'review'),
    steps: fc.array(step, { minLength: 1, maxLength: 3 }),
    perturbations: fc.array(fc.constantFrom(...PERTURBATIONS), { maxLength: 2 }),
  })
  const property = fc.property(scenario, async ({ existing, perturbations, ...args }) => {
    await app.db.script(`${emptyParcels}; DELETE FROM weavekit_approvals;
      INSERT INTO parcel (weight) SELECT 1 FROM generate_series(1, ${existing})`)
    const key = await approved('run', args)
    const { preview } = await entryOf(key)
    for (const statement of perturbations) await app.sql(statement)
    const before = await snapshot()
    const { error } = await call('run', args)
    const after = await snapshot()

    const unperturbed = perturbations.every((statement) => HARMLESS.includes(statement))
    seen[unperturbed ? 'unperturbed' : error ? 'stale' : 'committed']++
    if (unperturbed) expect(error).toBeUndefined()
    if (error) {
      expect([error.code, (await entryOf(key)).stale, after]).toEqual(['mcp.approval.pending', true, before])
    } else if (
      preview.some(({ operation, object, id }) => operation === 'create' && `${object} ${id}` in before)
    ) {
      const renamed = preview.map((change, at) =>
        change.operation === 'create' ? { ...change, id: `new ${at}` } : change,
      )
      const shown = withoutNewKeys(applied(renamed, before), before)
      const isNewParcel = (id) =>
        preview.some((it) => it.object === 'parcel' && it.operation === 'create' && it.id === id)
      for (const row of shown.added) if (isNewParcel(row.parcel)) row.parcel = 'new'
      const actual = withoutNewKeys(after, before)
      expect(actual.kept).toEqual(shown.kept)
      expect(actual.added.map((row) => JSON.stringify(row)).sort()).toEqual(
        shown.added.map((row) => JSON.stringify(row)).sort(),
      )
    } else expect(after).toEqual(applied(preview, before))
  })
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 12),
    numRuns: Number(process.env.RUNS ?? 120),
  })
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(10)
})
