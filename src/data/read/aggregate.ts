import type { DataObject, Field, ForeignKey, Relation, ValueType } from '../../catalog/model.ts'
import type { Aggregation, DatePart, GroupTerm, Measure, Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { filterSql } from '../../filter/filter.ts'
import { allOf, followPath, invalidQuery, stepSql, valueSql } from '../../filter/query-scope.ts'
import { comparableSql, holdsJson } from '../../filter/values.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { checkedSort } from './ordering.ts'
import { checkCount, checkKeys } from './query-checks.ts'
import { type Reader, ReadStatement, readableView } from './reader.ts'

interface Output {
  readonly name: string
  readonly sql: string
  /** Where it is one of a field's own values. */
  readonly type?: ValueType
  decode(text: string): unknown
}

type Resolve = (path: string) => { readonly field: Field; readonly sql: string }

/** Each sorts in the order of time. A week is named by its Monday. */
const PART_FORMATS = new Map<DatePart, string>([
  ['year', 'YYYY'],
  ['quarter', 'YYYY-"Q"Q'],
  ['month', 'YYYY-MM'],
  ['week', 'YYYY-MM-DD'],
  ['day', 'YYYY-MM-DD'],
  ['hour', 'YYYY-MM-DD"T"HH24'],
])
const OPS = ['count', 'count_distinct', 'sum', 'avg', 'min', 'max']
const SUMMABLE = ['integer', 'bigint', 'decimal', 'float', 'other']
const MAX_OUTPUTS = 100

function findsOne({ table }: DataObject, { object, own, other }: Relation): boolean {
  const byKey = object.table.keyIsUnique && object.key.length === 1 && object.key[0] === other
  const isLink = ({ columns, parentColumns, lifted }: ForeignKey) =>
    !lifted && columns.length === 1 && columns[0] === own.column && parentColumns[0] === other.column
  return byKey || table.references.some(isLink)
}

/** Joins the parents that paths name, each once and under its own grants. */
function joiner(statement: ReadStatement, root: DataObject): { resolve: Resolve; joins: string[] } {
  const aliases = new Map<string, string>()
  const joins: string[] = []
  const resolve: Resolve = (path) => {
    const { steps, object, field } = followPath(statement, root, path)
    let [from, alias] = [root, 't']
    for (const step of steps) {
      if (step.many) {
        throw invalidQuery(
          `"${path}" leads to many rows.`,
          `Aggregate ${step.object.name}, and group by its parent.`,
        )
      }
      const route = `${alias} ${step.name}`
      const to = aliases.get(route) ?? statement.alias()
      if (!aliases.has(route)) {
        const [source, link] = [
          `${statement.source(step.object)} ${to}`,
          stepSql(statement, from, step, alias, to),
        ]
        // Two parents would count the row twice.
        const single = `LATERAL (SELECT * FROM ${source} WHERE ${link} LIMIT 1) ${to} ON TRUE`
        joins.push(`LEFT JOIN ${findsOne(from, step) ? `${source} ON ${link}` : single}`)
      }
      aliases.set(route, to)
      from = step.object
      alias = to
    }
    if (holdsJson(field.type))
      throw invalidQuery(`"${path}" holds JSON, which cannot be aggregated.`, 'Use another field.')
    statement.probe(field)
    return { field, sql: valueSql(statement, object, field, alias) }
  }
  return { resolve, joins }
}

function groupOutput(resolve: Resolve, term: GroupTerm): Output {
  const options = typeof term === 'string' ? { field: term } : term
  checkKeys(options, ['field', 'part', 'as'], 'A group')
  const { field: path, part, as } = options as Exclude<GroupTerm, string>
  const { field, sql } = resolve(path)
  const { type } = field.column
  if (!part)
    return { name: as ?? path, sql: comparableSql(type, sql), type, decode: (text) => type.decode(text) }
  const format = PART_FORMATS.get(part)
  if (!format)
    throw invalidQuery(`"${part}" is not a date part.`, suggestName(String(part), PART_FORMATS.keys()))
  if (!['date', 'timestamp', 'timestamptz'].includes(type.kind)) {
    throw invalidQuery(`"${path}" is not a date or a time.`, 'Leave out "part".')
  }
  const label = `to_char(date_trunc('${part}', ${sql}::timestamp), '${format}') COLLATE "C"`
  return { name: as ?? `${path}_${part}`, sql: label, decode: String }
}

function measureOutput(resolve: Resolve, measure: Measure): Output {
  checkKeys(measure, ['op', 'field', 'as'], 'A measure')
  const { op, field: path, as } = measure
  if (!OPS.includes(op)) throw invalidQuery(`"${op}" is not a measure.`, suggestName(String(op), OPS))
  if (path === undefined) {
    if (op === 'count') return { name: as ?? 'count', sql: 'count(*)', decode: Number }
    throw invalidQuery(`"${op}" needs a field.`, `Use { "op": "${op}", "field": "name" }.`)
  }
  const { field, sql } = resolve(path)
  const { type } = field.column
  const name = as ?? `${op}_${path}`
  if (op === 'count') return { name, sql: `count(${sql})`, decode: Number }
  if (op === 'count_distinct')
    return { name, sql: `count(DISTINCT ${comparableSql(type, sql)})`, decode: Number }
  if (op === 'min' || op === 'max') {
    const own = type.ordered && type.kind !== 'uuid' && type.kind !== 'boolean'
    const schema = type.offPath ? `${type.offPath}.` : ''
    const extreme = own ? `${schema}${op}(${sql}::${type.sql})` : `${op}(${sql}::text)`
    return { name, sql: extreme, type, decode: (text) => type.decode(text) }
  }
  if (!SUMMABLE.includes(type.kind))
    throw invalidQuery(`"${path}" is not a number.`, 'Use count, min or max.')
  if (type.kind === 'float')
    // By way of its text, a `real` 9.8 is not widened to 9.800000190734863.
    return {
      name,
      sql: `${op}(${sql}${type.sql === 'real' ? '::text' : ''}::float8)`,
      decode: (text) => type.decode(text),
    }
  if (op === 'avg' && type.sql === 'money') return { name, sql: `avg(${sql}::numeric)`, decode: String }
  const whole = op === 'sum' && type.kind === 'integer'
  return {
    name,
    sql: `${op}(${sql})`,
    decode: (text) => (whole && Number.isSafeInteger(Number(text)) ? Number(text) : text),
  }
}

export async function aggregate(
  reader: Reader,
  name: string,
  query: Aggregation,
  maxRows: number,
): Promise<{ rows: Row[] }> {
  const { tx } = reader
  const view = readableView(reader.viewer, name)
  const { object } = view
  checkKeys(query, ['filter', 'groupBy', 'measures', 'sort', 'limit'], 'An aggregation')
  checkCount('limit', query.limit, 1, maxRows)
  const { groupBy = [], measures } = query
  if (!Array.isArray(groupBy) || !Array.isArray(measures) || measures.length === 0) {
    throw invalidQuery(
      'An aggregation needs a list of measures.',
      'Use "measures": [{ "op": "sum", "field": "total" }].',
    )
  }
  checkCount('measures and groups', groupBy.length + measures.length, 1, MAX_OUTPUTS)

  const statement = new ReadStatement(reader)
  const { resolve, joins } = joiner(statement, object)
  const groups = groupBy.map((term: GroupTerm) => groupOutput(resolve, term))
  const outputs = [...groups, ...measures.map((measure: Measure) => measureOutput(resolve, measure))]
  const names = outputs.map((output) => output.name)
  const repeated = names.find((key, index) => names.indexOf(key) !== index)
  if (repeated !== undefined)
    throw invalidQuery(`Two results are named "${repeated}".`, 'Rename one with "as".')

  const grouping = groups.map((_, index) => `${index + 1}`)
  const order = checkedSort(query.sort).map(({ field, dir }) => {
    if (!names.includes(field))
      throw invalidQuery(`The result has no "${field}" to sort by.`, suggestName(field, names))
    return `${names.indexOf(field) + 1}${dir === 'desc' ? ' DESC NULLS LAST' : ''}`
  })
  const filter = filterSql(statement, object, 't', query.filter, tx.runtime.settings.limits.filterConditions)
  const sql = `SELECT ${outputs.map(({ type }, index) => `${type?.textSql?.(`c${index}`) ?? `c${index}::text`} AS c${index}`).join(', ')} FROM (
      SELECT ${outputs.map((output, index) => `${output.sql} AS c${index}`).join(', ')}
      FROM ${object.table.sql} t ${joins.join(' ')} WHERE ${allOf([statement.rows(object, 't'), filter])}
      ${groups.length > 0 ? `GROUP BY ${grouping.join(', ')} ORDER BY ${[...order, ...grouping].join(', ')}` : ''}
      LIMIT ${query.limit ?? maxRows + 1}) results`
  const found = await tx.run(view, sql, statement.values)
  if (found.length > maxRows) {
    throw new EngineError('data.tooManyRows', {
      message: `There are more than ${maxRows} groups.`,
      hint: 'Narrow the filter, or give "sort" and "limit" for the top groups.',
    })
  }
  const decode = (output: Output, text: string | null | undefined) =>
    typeof text === 'string' ? output.decode(text) : null
  return {
    rows: found.map((row) =>
      Object.fromEntries(outputs.map((output, index) => [output.name, decode(output, row[`c${index}`])])),
    ),
  }
}
