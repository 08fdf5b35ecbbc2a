import * as fc from 'fast-check'

const oneOf = (...texts: string[]) => fc.constantFrom(...texts)
const mostly = (common, ...edges: string[]) => fc.oneof({ arbitrary: common, weight: 2 }, oneOf(...edges))
const between = (min: bigint, max: bigint) =>
  mostly(fc.bigInt({ min, max }).map(String), String(min), String(max), '0')
const digits = (length) => fc.stringMatching(new RegExp(`^[0-9]{1,${length}}$`))
const pad = (number, length = 2) => String(number).padStart(length, '0')

const text = (maxLength = 12) =>
  mostly(
    fc.string({ unit: 'binary', maxLength }).map((value) => value.replaceAll('\0', '')),
    ...['', ' ', 'NULL', 'null', '{a,b}', '"', '\\', "'", 'a\r\nb', '42', 'true', '$1', '😀 '],
  )

const decimal = (whole, fraction) =>
  fc
    .tuple(oneOf('', '-'), digits(whole), digits(fraction))
    .map(([sign, left, right]) => `${sign}${left}.${right}`)

const float = (arbitrary) => mostly(arbitrary.map(String), 'NaN', 'Infinity', '-Infinity', '-0', '0.1')

const year = fc.oneof(fc.integer({ min: 1900, max: 2100 }), fc.integer({ min: 1, max: 4000 }))
const day = fc
  .tuple(year, fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 28 }))
  .map(([y, m, d]) => `${pad(y, 4)}-${pad(m)}-${pad(d)}`)
const clock = fc
  .tuple(fc.nat(23), fc.nat(59), fc.nat(59), digits(6))
  .map(([h, m, s, f]) => `${pad(h)}:${pad(m)}:${pad(s)}.${f}`)
const era = oneOf('', '', '', ' BC')
const moment = (zone) => fc.tuple(day, clock, zone, era).map(([d, c, z, e]) => `${d} ${c}${z}${e}`)
const zone = oneOf('+00', '+05:30', '-08', '+13:45')
const date = mostly(
  fc.tuple(day, era).map((parts) => parts.join('')),
  'infinity',
  '-infinity',
  '2024-02-29',
  '0001-02-29 BC',
  '5874897-12-31',
  '4714-11-24 BC',
)
const timestamp = mostly(moment(oneOf('')), 'infinity', '2024-03-10 02:30:00', '294276-12-31 23:59:59.999999')
const timestamptz = mostly(
  moment(zone),
  '-infinity',
  '2024-11-03 01:30:00-04',
  '0001-01-01 00:00:00+01',
  '10000-01-01 00:00:00+00',
)

const bytes = fc.uint8Array({ maxLength: 90 }).map((array) => `\\x${Buffer.from(array).toString('hex')}`)

const json = mostly(
  fc
    .jsonValue({ maxDepth: 2 })
    .filter((value) => value !== null)
    .map((value) => JSON.stringify(value)),
  ...[
    '[1,2]',
    '"[1,2]"',
    '{"n": 9007199254740993, "d": [0.1234567890123456789012, 1e400]}',
    '12345678901234567890',
  ],
  ...[
    '{"$number": "12"}',
    '{"a": {"$$number": "1e3"}, "$number": 5}',
    '{"a": "1234567890123456789", "b": null}',
  ],
)

const quoted = (item) => (item === null ? 'NULL' : `"${item.replace(/["\\]/g, '\\$&')}"`)

function arrayOf(items, delimiter = ',') {
  const row = (constraints) =>
    fc.array(fc.option(items), constraints).map((list) => `{${list.map(quoted).join(delimiter)}}`)
  const pair = row({ minLength: 2, maxLength: 2 })
  return fc.oneof(
    { arbitrary: row({ maxLength: 4 }), weight: 3 },
    fc.tuple(pair, pair).map((rows) => `{${rows.join(delimiter)}}`),
    pair.map((list) => `[0:1]=${list}`),
  )
}

export const TYPE_DEFINITIONS = `
  CREATE TYPE mood AS ENUM ('sad', 'so, so', 'NULL', '');
  CREATE TYPE pair AS (n integer, label text);
  CREATE DOMAIN code AS varchar(5) CHECK (VALUE <> 'bad');
  CREATE DOMAIN short_code AS code;
  CREATE DOMAIN feeling AS mood;
  CREATE DOMAIN scores AS integer[];`

const mood = oneOf('sad', 'so, so', 'NULL', '')
const integer = between(-(2n ** 31n), 2n ** 31n - 1n)
const bigint = between(-(2n ** 63n), 2n ** 63n - 1n)
const inet = fc.oneof(fc.ipV4(), oneOf('10.1.2.3/8', '::1', '2001:db8::1/32', '::ffff:1.2.3.4'))
const box = oneOf('(1,2),(0,0)', '(0.1,1e300),(-1,-1)')

/** Literals for each type, as PostgreSQL reads them. */
export const LITERALS = {
  text: text(),
  'varchar(5)': text(5),
  'char(5)': text(5),
  name: text(),
  '"char"': oneOf('a', 'Z'),
  smallint: between(-32_768n, 32_767n),
  integer,
  bigint,
  numeric: mostly(decimal(30, 25), 'NaN', 'Infinity', '1.500', '1e40'),
  'numeric(10,2)': mostly(decimal(8, 2), 'NaN', '99999999.99'),
  'numeric(3,-2)': oneOf('12300', '-100', '0'),
  real: float(fc.float()),
  float8: float(fc.double()),
  money: decimal(10, 2),
  boolean: oneOf('t', 'f'),
  date,
  timestamp,
  'timestamp(0)': moment(oneOf('')),
  timestamptz,
  time: mostly(clock, '24:00:00'),
  timetz: fc.tuple(clock, zone).map((parts) => parts.join('')),
  interval: fc
    .tuple(fc.integer({ min: -99, max: 99 }), fc.integer({ min: -99, max: 99 }), clock)
    .map(([m, d, c]) => `${m} mons ${d} days ${c}`),
  uuid: fc.uuid(),
  bytea: bytes,
  json,
  jsonb: json,
  jsonpath: oneOf('$.a[*] ? (@ > 1)'),
  xml: oneOf('<a b="1">x &amp; y</a>', 'text'),
  inet,
  cidr: oneOf('10.0.0.0/8', '1.2.3.4/32', '2001:db8::/32'),
  macaddr: oneOf('08:00:2b:01:02:03'),
  'bit(3)': oneOf('101', '000'),
  varbit: oneOf('', '1', '0101'),
  point: oneOf('(1.5,-0)', '(0.1,1e-300)'),
  box,
  polygon: oneOf('((0,0),(1,1),(1,0))'),
  tsvector: oneOf("'a':1 'it''s':2B", ''),
  tsquery: oneOf("'a' & !'b'"),
  int4range: oneOf('[1,5)', 'empty', '(,)'),
  tstzrange: oneOf('["2024-01-01 00:00:00.000001+05:30",infinity)'),
  int8multirange: oneOf('{[1,3),[9007199254740993,)}', '{}'),
  oid: oneOf('0', '4294967295'),
  pg_lsn: oneOf('16/B374D848'),
  int2vector: oneOf('1 2 3'),
  mood,
  feeling: mood,
  'feeling[]': arrayOf(mood),
  pair: oneOf('(1,"a,b")', '(,)', '(2,"")'),
  short_code: text(5),
  scores: arrayOf(integer),
  'text[]': arrayOf(text()),
  'char(5)[]': arrayOf(text(5)),
  'bigint[]': arrayOf(bigint),
  'numeric(10,2)[]': arrayOf(decimal(8, 2)),
  'float8[]': arrayOf(float(fc.double())),
  'boolean[]': arrayOf(oneOf('t', 'f')),
  'date[]': arrayOf(date),
  'timestamptz[]': arrayOf(timestamptz),
  'bytea[]': arrayOf(bytes),
  'jsonb[]': arrayOf(mostly(json, 'null')),
  'inet[]': arrayOf(inet),
  'box[]': arrayOf(box, ';'),
  'mood[]': arrayOf(mood),
  'pair[]': arrayOf(oneOf('(1,"a,b")', '(,)')),
  'code[]': arrayOf(text(5)),
  'scores[]': arrayOf(oneOf('{1,2}', '{}')),
}
