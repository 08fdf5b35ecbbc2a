import { describe, expect, test } from 'vitest'
import { arrayType } from './arrays.ts'
import { jsonType } from './json.ts'
import { bigintType, decimalType, floatType, integerType } from './numbers.ts'
import { binaryType, booleanType, enumType, stringType, uuidType } from './scalars.ts'
import { dateType, timestampType, timestamptzType } from './times.ts'

const cyclic: any = {}
cyclic.self = cyclic
const mood = enumType(stringType('text'), ['sad', 'glad'])

/** For each type: what it takes, with the text that is sent, and the nearest values that it refuses. */
const CASES = {
  smallint: {
    type: integerType('smallint'),
    takes: [
      [32_767, '32767'],
      ['-32768', '-32768'],
      ['42', '42'],
      [7n, '7'],
      [-0, '0'],
    ],
    refuses: [32_768, '', '4.2', 4.2, ' 1', '1e2', '0x10', true, [1], Number.NaN],
  },
  bigint: {
    type: bigintType,
    takes: [
      ['9223372036854775807', '9223372036854775807'],
      [2 ** 53 - 1, '9007199254740991'],
      ['007', '7'],
    ],
    refuses: ['9223372036854775808', 2 ** 53, 1.5, '', '1.0'],
  },
  'numeric(6,2)': {
    type: decimalType({ precision: 6, scale: 2 }),
    takes: [
      ['9999.99', '9999.99'],
      ['1.500', '1.500'],
      [0.1 + 0.2, '0.3'],
      [100.1 - 100, '0.1'],
      [5, '5'],
      ['1e2', '1e2'],
      ['NaN', 'NaN'],
    ],
    refuses: ['10000', '1.005', 1.005, 1 / 3, '1e-3', 'Infinity', '', '.', '1,5', Number.NaN, true],
  },
  numeric: {
    type: decimalType(),
    takes: [
      [0.1 + 0.2, '0.3'],
      [1e-7, '1e-7'],
      [10n ** 30n, `1${'0'.repeat(30)}`],
      ['-Infinity', '-Infinity'],
    ],
    refuses: [2 ** 53, 1e21, Number('1234567890.123456789012'), '1e999999'],
  },
  real: {
    type: floatType('real'),
    takes: [
      [1.5, '1.5'],
      ['1.5', '1.5'],
      ['-0', '-0'],
      [-0, '-0'],
      ['NaN', 'NaN'],
    ],
    refuses: [1e39, 1e-50, '', 'nan', Number.NaN, [1]],
  },
  boolean: {
    type: booleanType,
    takes: [
      [true, 'true'],
      ['false', 'false'],
    ],
    refuses: [1, 't', 'yes', ''],
  },
  'varchar(2)': {
    type: stringType('character varying', 2),
    takes: [
      ['😀😀', '😀😀'],
      ['42', '42'],
      ['', ''],
    ],
    refuses: ['abc', 'ab ', 42, true, 'a\0', '\ud800'],
  },
  enum: { type: mood, takes: [['sad', 'sad']], refuses: ['Sad', '', ['sad']] },
  uuid: {
    type: uuidType,
    takes: [['123E4567-E89B-12D3-A456-426614174000', '123e4567-e89b-12d3-a456-426614174000']],
    refuses: ['123e4567', '123e4567-e89b-12d3-a456-426614174000\n', 5],
  },
  bytea: {
    type: binaryType,
    takes: [
      ['/wA=', '\\xff00'],
      ['/wA', '\\xff00'],
      [Buffer.from([1]), '\\x01'],
      ['', '\\x'],
    ],
    refuses: ['hello world', '\\xff00', 'A', [1]],
  },
  date: {
    type: dateType,
    takes: [
      ['2024-02-29', '2024-02-29'],
      ['0044-03-15 BC', '0044-03-15 BC'],
      [new Date('2025-03-01'), '2025-03-01'],
    ],
    refuses: [
      '2023-02-29',
      '1900-02-29',
      '2024-13-01',
      '0000-01-01',
      '03/01/2025',
      'today',
      '2025-03-01T10:00:00Z',
      new Date(1),
      20_250_301,
    ],
  },
  timestamp: {
    type: timestampType,
    takes: [
      ['2025-03-01T10:00:00.120', '2025-03-01 10:00:00.12'],
      ['2025-03-01', '2025-03-01 00:00:00'],
      [new Date(0), '1970-01-01 00:00:00'],
    ],
    refuses: [
      '2025-03-01T10:00:00Z',
      '2025-03-01 10:00+02:00',
      '2025-03-01 25:00',
      'now',
      new Date(Number.NaN),
    ],
  },
  timestamptz: {
    type: timestamptzType,
    takes: [
      ['2025-03-01T10:00:00.000001Z', '2025-03-01 10:00:00.000001+00'],
      ['2025-03-01T10:00+05:30', '2025-03-01 10:00:00+05:30'],
      ['2025-03-01', '2025-03-01 00:00:00+00'],
      ['-000043-03-15T12:00:00Z', '0044-03-15 12:00:00+00 BC'],
    ],
    refuses: ['2025-03-01T10:00:00+16:00', '2025-03-01T10:00:00 EST', 1_700_000_000, '294277-01-01'],
  },
  jsonb: {
    type: jsonType('jsonb'),
    takes: [
      ['[1]', '"[1]"'],
      [{ n: { $number: '9007199254740993' } }, '{"n":9007199254740993}'],
      [[5n], '[5]'],
      [{ $number: '1}' }, '{"$number":"1}"}'],
    ],
    refuses: [{ n: 2 ** 53 }, [Number.NaN], { 'a\0': 1 }, ['\ud800'], cyclic, new Map(), undefined],
  },
  'enum[]': {
    type: arrayType(mood),
    takes: [
      [[], '{}'],
      [[['sad'], [null]], '{{"sad"},{NULL}}'],
      ['[0:0]={sad}', '[0:0]={sad}'],
    ],
    refuses: [
      'sad',
      ['mad'],
      '{mad}',
      '{sad',
      [['sad'], []],
      [[]],
      ['sad', ['sad']],
      [undefined],
      [[[[[[['sad']]]]]]],
    ],
  },
}

describe.each(Object.entries<any>(CASES))('%s', (_name, { type, takes, refuses }) => {
  test('takes what is exact', () => {
    expect(takes.map(([value]) => type.encode(value))).toEqual(takes.map(([, text]) => text))
  })

  test('refuses the rest', () => {
    for (const [index, value] of refuses.entries())
      expect(() => type.encode(value), `value ${index}`).toThrow(TypeError)
  })
})

test('a JSON document keeps its long numbers, a __proto__ key, and digits that are only text', () => {
  const { decode, encode } = jsonType('json')
  const text = '{"__proto__":{"a":1},"n":[9007199254740993,0.5,1e400],"s":"9007199254740993\\""}'
  expect(decode(text)).toMatchObject({
    n: [{ $number: '9007199254740993' }, 0.5, { $number: '1e400' }],
    s: '9007199254740993"',
  })
  expect(encode(decode(text))).toBe(text)
})

test('times outside the years 1 to 9999 are ISO 8601 that JavaScript reads', () => {
  const iso = timestamptzType.decode('0044-03-15 12:00:00.5+00 BC')
  expect(iso).toBe('-000043-03-15T12:00:00.5Z')
  expect(new Date(iso as string).getUTCFullYear()).toBe(-43)
  expect(timestamptzType.decode('10000-01-01 00:00:00+00')).toBe('+010000-01-01T00:00:00Z')
})
