import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { Catalog, DataObject, Table } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import { keyPartsSql, rowKeySql, sameKeySql } from '../../changes/row-key-sql.ts'
import { keyColumns } from '../../changes/row-key.ts'
import type { Database, Queryable, Text } from '../../db/database.ts'
import { arrayText, quoteText } from '../../db/sql.ts'
import { newKeySql } from '../query/locate-record.ts'
import { recordedNames } from '../records.ts'

/** The rows of one table that have changed since a point in the audit, as they were there. */
interface Overlay {
  readonly name: string
  /** Events from this id on have been rolled back. */
  fromId: bigint
  /** Some of those events have no snapshot. */
  incomplete: boolean
}

const END_OF_AUDIT = 2n ** 63n - 1n

/**
 * Runs reads against the tables as they were before some event. It only moves back in time, so each event is
 * rolled back once, into a temporary table that lies over the real one. The real tables are never written.
 */
export class PastTables {
  /** Why the reads since this was last cleared may not show the past. */
  doubt: string | undefined
  readonly #db: Database
  readonly #tx: Queryable
  readonly #catalog: Catalog
  readonly #overlays = new Map<Table, Overlay>()
  #beforeId = END_OF_AUDIT
  #last: Promise<unknown> = Promise.resolve()

  constructor(db: Database, tx: Queryable, catalog: Catalog) {
    this.#db = db
    this.#tx = tx
    this.#catalog = catalog
  }

  /** Waits for reads that a policy left behind, and goes back to just before an event. */
  async rewindTo(eventId: string): Promise<void> {
    await this.#last
    if (BigInt(eventId) < this.#beforeId) this.#beforeId = BigInt(eventId)
  }

  /** Takes a statement of the data layer, which names each table as `table.sql` followed by an alias. */
  read<Row>(sql: string, values?: readonly Text[]): Promise<Row[]> {
    const result = this.#last.then(async () => {
      let past = sql
      for (const table of new Set([...this.#catalog.objects.values()].map((object) => object.table))) {
        if (!table.object || !sql.includes(`${table.sql} `)) continue
        const source = await this.#source(table.object)
        past = past.replaceAll(`${table.sql} `, () => `${source} `)
      }
      // A policy's bad query must not spoil the transaction for the calls after it.
      const [, rows] = await Promise.allSettled([
        this.#tx.query('SAVEPOINT past'),
        this.#tx.query<Row>(past, values, { unprepared: true }),
        this.#tx.query('ROLLBACK TO past'),
        this.#tx.query('RELEASE past'),
      ])
      if (rows.status === 'rejected') throw rows.reason
      return rows.value
    })
    this.#last = result.catch(() => {})
    return result
  }

  async #source(object: DataObject): Promise<string> {
    const { table } = object
    if (table.kind === 'view' || table.kind === 'materialized') {
      this.doubt ??= `A policy reads ${object.name}, a view, whose past is not recorded.`
    }
    const key = keyColumns(targetOf(object))
    if (object.readOnly) return table.sql
    const typed = table.columns.map(({ sql, type }) => `t.${sql}::${type.sql} AS ${sql}`).join(', ')
    let overlay = this.#overlays.get(table)
    if (!overlay) {
      overlay = {
        name: `pg_temp.weavekit_past_${this.#overlays.size}`,
        fromId: END_OF_AUDIT,
        incomplete: false,
      }
      await this.#tx.query(
        `CREATE TEMP TABLE ${overlay.name} ON COMMIT DROP AS SELECT true AS "$existed", ${typed} FROM ${table.sql} t WITH NO DATA`,
        [],
        { unprepared: true },
      )
      await this.#tx.query(`CREATE INDEX ON ${overlay.name} (${key.map(({ sql }) => sql).join(', ')})`, [], {
        unprepared: true,
      })
      this.#overlays.set(table, overlay)
    }
    if (overlay.fromId > this.#beforeId) await this.#rollBack(object, overlay)
    if (overlay.incomplete)
      this.doubt ??= `A policy reads ${object.name}, which was changed later while replay was off.`
    const sameRow = sameKeySql(key, rowKeySql(key, 'past'), rowKeySql(key, 't'))
    return `(SELECT ${typed} FROM ${table.sql} t WHERE NOT EXISTS (SELECT FROM ${overlay.name} past WHERE ${sameRow})
      UNION ALL SELECT ${typed} FROM ${overlay.name} t WHERE "$existed")`
  }

  /** A column that snapshots lack keeps today's value. A redacted row counts as absent, as does one that had another key. */
  async #rollBack(object: DataObject, overlay: Overlay): Promise<void> {
    const { table } = object
    const key = keyColumns(targetOf(object))
    const keyValues = key.map((_, at) => `e.k${at}`)
    const newKey = newKeySql(key, 'e')
    const values = table.columns.map((column) => {
      const name = quoteText(column.name)
      return (
        keyValues[key.indexOf(column)] ??
        `CASE WHEN e.before ? ${name} THEN (e.before->>${name})::${column.type.sql} ELSE t.${column.sql}::${column.type.sql} END`
      )
    })
    const isRow = sameKeySql(key, rowKeySql(key, 't'), keyValues)
    const [found] = await this.#tx.query<{ incomplete: string }>(
      `WITH events AS (
         SELECT * FROM ${this.#db.table('audit')} WHERE id >= $1 AND id < $2 AND object = ANY ($3::text[]) AND ${IS_ROW_SQL}
       ), e AS (
         SELECT DISTINCT ON (${keyValues.join(', ')}) * FROM (
           SELECT ${keyPartsSql(key, 'object_id').join(', ')}, id, false AS arrives, before,
             before IS NULL AND action <> 'create'
               AND NOT EXISTS (SELECT FROM ${this.#db.table('redactions')} WHERE event_id = events.id) AS incomplete
           FROM events
           UNION ALL SELECT ${newKey.parts.join(', ')}, id, true, NULL, false FROM events e WHERE ${newKey.written}
         ) e (${key.map((_, at) => `k${at}`).join(', ')}) ORDER BY ${keyValues.join(', ')}, id, arrives
       ), superseded AS (DELETE FROM ${overlay.name} t USING e WHERE ${isRow}
       ), restored AS (
         INSERT INTO ${overlay.name} SELECT e.before IS NOT NULL, ${values.join(', ')} FROM e LEFT JOIN ${table.sql} t ON ${isRow}
       )
       SELECT count(*) AS incomplete FROM e WHERE incomplete`,
      [
        String(this.#beforeId),
        String(overlay.fromId),
        arrayText(recordedNames(this.#catalog, targetOf(object))),
      ],
      { unprepared: true },
    )
    overlay.fromId = this.#beforeId
    overlay.incomplete ||= found!.incomplete !== '0'
  }
}
