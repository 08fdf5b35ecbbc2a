import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { searchAll } from './every-row.mjs'

const REP = 3
const GRANTS = {
  customer: { read: 'own' },
  invoice: { read: { via: 'customer_id' }, update: ['total'] },
  invoice_line: { read: { via: 'invoice_id' } },
}
const OF_REP = {
  customer: 'customer',
  invoice: 'invoice JOIN customer USING (customer_id)',
  invoice_line: 'invoice_line JOIN invoice USING (invoice_id) JOIN customer USING (customer_id)',
}

const largeEdits = {
  name: 'large-invoice-edits',
  match: { tools: ['update_record'] },
  decide: ({ args }) =>
    Number(args.changes.total) > 100
      ? { allow: false, requireApproval: true, reason: 'A large total' }
      : { allow: true },
}

/** A project with only these three objects, each granted to the support role. */
function writeProject({ scratch }) {
  const schemaDir = join(scratch, 'desk')
  for (const [name, support] of Object.entries(GRANTS)) {
    const object = JSON.parse(readFileSync(join(scratch, 'objects', name, 'schema.json'), 'utf8'))
    object.permissions.support = support
    object.fields = object.fields.map((field) => {
      if (!field.target || field.target in GRANTS) return field
      return { name: field.name, type: 'integer', ownership: field.name === 'support_rep_id' }
    })
    mkdirSync(join(schemaDir, 'objects', name), { recursive: true })
    writeFileSync(join(schemaDir, 'objects', name, 'schema.json'), JSON.stringify(object))
  }
  return schemaDir
}

export async function checkSupportRep(sample, check) {
  const { sql } = sample
  const address = await sample.serve({
    schemaDir: writeProject(sample),
    auth: {
      source: {
        'sk-assistant': { id: 'assistant', roles: [], actsFor: ['jane'] },
        'sk-manager': { id: 'manager', roles: ['admin'] },
      },
    },
    adapters: { mcp: { identities: { jane: { id: String(REP), roles: ['support'] } } } },
    tools: { guardrails: { policies: [largeEdits] } },
    subsystems: { audit: { replay: true } },
  })
  const call = await sample.connect(address, {
    authorization: 'Bearer sk-assistant',
    'x-weavekit-on-behalf-of': 'jane',
  })
  const asManager = (path, method = 'GET') =>
    fetch(`${address}/api/${path}`, { method, headers: { authorization: 'Bearer sk-manager' } })
  const idsOf = async (object, test) =>
    (
      await sql(
        `SELECT ${object}_id AS id FROM ${OF_REP[object]} WHERE support_rep_id ${test} ${REP} ORDER BY 1`,
      )
    ).map(({ id }) => id)

  for (const object of Object.keys(GRANTS)) {
    await check(`a support rep sees only their own rows of ${object}`, async () => {
      const rows = await searchAll(call, { object })
      assert.deepEqual(
        rows.map((row) => row[`${object}_id`]),
        await idsOf(object, '='),
      )
      const [id] = await idsOf(object, '<>')
      assert.equal((await call('get_record', { object, id })).error.code, 'data.notFound')
    })
  }

  await check(
    "a large invoice edit is held, approved over REST and runs once; the audit's images equal SQL's",
    async () => {
      const [id] = await idsOf('invoice', '=')
      const stored = async () => {
        const [{ row }] = await sql(
          `SELECT to_jsonb(i) || jsonb_build_object('total', total::text, 'invoice_date', invoice_date::text) AS row
         FROM invoice i WHERE invoice_id = $1`,
          [id],
        )
        return row
      }
      const edit = () => call('update_record', { object: 'invoice', id, changes: { total: '250.00' } })
      const before = await stored()

      const { error } = await edit()
      assert.equal(error.code, 'mcp.approval.pending')
      assert.deepEqual(await stored(), before)
      assert.equal((await asManager(`approvals/${error.approvalKey}/approve`, 'POST')).status, 200)
      assert.equal((await edit()).total, '250.00')
      assert.equal((await edit()).error.code, 'mcp.approval.pending')

      const after = await stored()
      assert.deepEqual(after, { ...before, total: '250.00' })
      const { rows } = await (await asManager(`audit?object=invoice&objectId=${id}`)).json()
      const updates = rows.filter(({ action }) => action === 'update')
      assert.deepEqual(
        updates.map((event) => [event.before, event.after]),
        [[before, after]],
      )
    },
  )
}
