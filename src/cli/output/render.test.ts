import { expect, test } from 'vitest'
import { code, prose, table } from '../build/markdown.ts'
import { escapeText, renderChanges, renderTable, safeJson } from './render.ts'

test('control and direction characters are shown, not obeyed', () => {
  expect(escapeText('a\u001b[2K\rb\n\u202ec\u009b')).toBe('a\\u001b[2K\\u000db\\n\\u202ec\\u009b')
  expect(escapeText('Zoë 山田 👩‍💻')).toBe('Zoë 山田 👩‍💻')
})

test('safe JSON parses to the same value', () => {
  const value = { '\u202e': 'a\n\u2028\u007f\u{e0041}' }
  expect(safeJson(value, 2)).toMatch(/^[ -~\n]+$/)
  expect(JSON.parse(safeJson(value, 2))).toEqual(value)
})

test('a cell cannot start a row of its own', () => {
  expect(
    renderTable(
      ['ID', 'NAME'],
      [
        [1, 'a\nb'],
        [100, null],
      ],
    ),
  ).toBe('ID   NAME\n1    a\\nb\n100  -')
})

test('a diff shows only what differs, and tells null from "null"', () => {
  const text = renderChanges([
    {
      operation: 'update',
      object: 'order',
      id: 7,
      before: { id: 7, note: null },
      after: { id: 7, note: 'null' },
    },
    { operation: 'delete', object: 'line', id: { a: 1 }, before: { a: 1 }, after: null, cascade: true },
    { operation: 'create', object: 'log', id: null, before: null, after: { text: 'x\ny' } },
  ])
  expect(text.split('\n')).toEqual([
    'update order 7',
    '  ~ note: null -> "null"',
    'delete line {"a":1} (cascade)',
    '  - a: 1',
    'create log',
    '  + text: "x\\ny"',
  ])
})

test('descriptions stay text in Markdown', () => {
  expect(prose('<b> [a](b) *c* `order_id` snake_case')).toBe('\\<b> \\[a\\](b) \\*c\\* `order_id` snake_case')
  expect(code('a`b')).toBe('`` a`b ``')
  expect(table(['A'], [['x|y\nz']])).toBe('| A      |\n| ------ |\n| x\\|y z |')
})
