import assert from 'node:assert/strict'
import { deleteSql, insertSql, updateSql } from './plain-sql.mjs'
import { documentOf, MANAGER, range, wideColumns } from './record-tables.mjs'

/** Rows that a case makes have ids from here on. */
const NEW = 10_000_001
const PAGES_A_FOLDER = 9

/** Each is `{ name, ours, plain, check, before?, rows }`, where `rows` is how many row events one run leaves. */
export function writeCases({ call, sql, sizes }) {
  const { batch } = sizes
  async function transaction(end, ...statements) {
    await sql('BEGIN')
    const rows = []
    for (const statement of statements) rows.push(...(await sql(...statement)))
    await sql(end)
    return rows
  }
  const setNotes = (table, ids, note) => [
    updateSql(table, 'note = $2', 'unnest($1::integer[]) g(id)'),
    ids,
    note,
  ]
  const addSales = (ids) => [
    insertSql(
      'sale',
      'id, customer_id, status, total',
      `SELECT id, 1, 'open', 5 FROM unnest($1::integer[]) id`,
    ),
    ids,
  ]
  const dropSales = (ids) => [deleteSql('sale', 'id = ANY($1)'), ids]

  function update(name, object, id, changesAt, subject) {
    const columns = Object.keys(changesAt(0))
    const assignments = columns.map((column, index) => `${column} = $${index + 2}`)
    const text = updateSql(object, assignments, '(SELECT $1::integer AS id) g', { returning: 'after' })
    return {
      name,
      rows: 1,
      ours: async (turn) => [
        await call('update_record', { object, id, changes: changesAt(turn) }, subject),
        turn,
      ],
      plain: (turn) => sql(text, id, ...Object.values(changesAt(turn))),
      check([row, turn], plain) {
        assert.deepEqual(row, { ...row, ...changesAt(turn) })
        assert.equal(plain.length, 1)
      },
    }
  }

  const create = (id) => ({
    op: 'create',
    object: 'sale',
    data: { id, customer_id: 1, status: 'open', total: 5 },
  })
  const change = (object, id, note) => ({ op: 'update', object, id, changes: { note } })
  const remove = (object, id) => ({ op: 'delete', object, id })
  function batchCase(
    name,
    operationsAt,
    plain,
    { subject, dryRun, before, rows = operationsAt(0).length } = {},
  ) {
    return {
      name,
      before,
      rows: dryRun ? 0 : rows,
      ours: (turn) => call('batch_records', { operations: operationsAt(turn), dry_run: dryRun }, subject),
      plain,
      check(result, written) {
        if (dryRun) assert.equal(result.changes.length, rows)
        else
          assert.deepEqual(
            result.ids,
            operationsAt(0).map(({ id, data }) => id ?? data.id),
          )
        assert.equal(written.length, rows)
      },
    }
  }
  function updates(name, object, ids, options = {}) {
    const plain = (turn) =>
      options.dryRun
        ? transaction('ROLLBACK', setNotes(object, ids, `Turn ${turn}`))
        : sql(...setNotes(object, ids, `Turn ${turn}`))
    return batchCase(name, (turn) => ids.map((id) => change(object, id, `Turn ${turn}`)), plain, options)
  }

  const fresh = range(batch, NEW)
  const managed = range(batch).map((n) => n * 10 + 1)
  const resetSales = (ids) => async () => {
    await sql('DELETE FROM sale WHERE id >= $1', NEW)
    await sql(`INSERT INTO sale (id, customer_id, status) SELECT unnest($1::integer[]), 1, 'open'`, ids)
  }
  const third = Math.floor(batch / 3)
  const [added, changed, dropped] = range(3, 0).map((part) => fresh.slice(part * third, (part + 1) * third))

  const folders = range(batch)
  const refill = (count, pages) => async () => {
    await sql('INSERT INTO folder SELECT generate_series(1, $1::integer), 1 ON CONFLICT DO NOTHING', count)
    await sql(
      `INSERT INTO page SELECT n, n % $1 + 1, 'Page ' || n FROM generate_series(1, $2::integer) n ON CONFLICT DO NOTHING`,
      count,
      pages,
    )
  }
  function cascade(name, ids, pages, options) {
    const plain = () =>
      transaction(
        options?.dryRun ? 'ROLLBACK' : 'COMMIT',
        [deleteSql('page', 'folder_id = ANY($1)'), ids],
        [deleteSql('folder', 'id = ANY($1)'), ids],
      )
    const operations = ids.map((id) => remove('folder', id))
    return batchCase(name, () => operations, plain, {
      ...options,
      before: refill(ids.length, pages),
      rows: ids.length + pages,
    })
  }
  const pages = batch * PAGES_A_FOLDER

  return [
    update(`Update in ${sizes.small} rows`, 'small', 8, (turn) => ({ note: `Turn ${turn}` })),
    update(
      `Update in ${sizes.sales} sales, via three parents, reviewed`,
      'sale',
      11,
      (turn) => ({ note: `Turn ${turn}` }),
      MANAGER,
    ),
    update(`Update one of ${sizes.columns} columns`, 'wide', 8, (turn) => ({ c1: `Turn ${turn}` })),
    update(`Update all ${sizes.columns} columns`, 'wide', 9, (turn) =>
      Object.fromEntries(wideColumns(sizes).map((name) => [name, `Turn ${turn}`])),
    ),
    update(`Update a JSON document of ${sizes.documentItems} items`, 'document', 2, (turn) => ({
      body: documentOf(sizes, turn),
    })),
    update(`Update beside a JSON document of ${sizes.documentItems} items`, 'document', 3, (turn) => ({
      title: `Turn ${turn}`,
    })),
    updates(`Batch of 10 updates in ${sizes.small} rows`, 'small', range(10, 20)),
    batchCase(
      `Batch of ${batch} creates, reviewed`,
      () => fresh.map(create),
      () => sql(...addSales(fresh)),
      { before: resetSales([]) },
    ),
    updates(`Batch of ${batch} updates, reviewed`, 'sale', managed),
    updates(`Batch of ${batch} updates, via three parents, reviewed`, 'sale', managed, { subject: MANAGER }),
    updates(`Batch of ${batch} updates in a table that refers to itself`, 'employee', range(batch)),
    batchCase(
      `Batch of ${batch} deletes, reviewed`,
      () => fresh.map((id) => remove('sale', id)),
      () => sql(...dropSales(fresh)),
      { before: resetSales(fresh) },
    ),
    batchCase(
      `Batch of ${third * 3} alternating creates, updates and deletes, reviewed`,
      (turn) =>
        added.flatMap((id, at) => [
          create(id),
          change('sale', changed[at], `Turn ${turn}`),
          remove('sale', dropped[at]),
        ]),
      (turn) =>
        transaction(
          'COMMIT',
          ...added.flatMap((id, at) => [
            addSales([id]),
            setNotes('sale', [changed[at]], `Turn ${turn}`),
            dropSales([dropped[at]]),
          ]),
        ),
      { before: resetSales([...changed, ...dropped]) },
    ),
    updates(`Dry run of ${batch} updates, via three parents`, 'sale', managed, {
      subject: MANAGER,
      dryRun: true,
    }),
    cascade(`Delete that cascades to ${pages} rows`, [1], pages),
    cascade(`Batch of ${batch} deletes that cascade to ${pages} rows`, folders, pages),
    cascade(`Dry run of ${batch} deletes that cascade to ${pages} rows, via three parents`, folders, pages, {
      subject: MANAGER,
      dryRun: true,
    }),
  ]
}
