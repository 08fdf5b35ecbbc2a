import { expect, test } from 'vitest'
import { createRedactor, textsIn } from './redactor.ts'

test.each([
  [['7'], '7 kg', '* kg'],
  [['7'], 'order 1734', 'order 1734'],
  [['7'], '7kg, (7), 7', '*kg, (*), *'],
  [['no'], 'no, not now', '*, not now'],
  [['hunter2'], 'xhunter2x', 'x*x'],
  [['abcd', 'abcdef'], 'abcdef abcd', '* *'],
  [['abcd', 'cdef'], 'abcdef', '*'],
  [['a.c$&'], 'abc$& a.c$&', 'abc$& *'],
  [['*', 'secret'], 'secret', '*'],
  [[''], 'anything', 'anything'],
])('%j in %j gives %j', (secrets, text, want) => {
  expect(createRedactor(secrets, '*')(text)).toBe(want)
})

test('a secret stays inside a text that the reader knows, and goes beside it', () => {
  const redact = createRedactor(['1234'], '*', ['pin 1234?'])
  expect(redact('You sent pin 1234? It is 1234.')).toBe('You sent pin 1234? It is *.')
})

test('it reaches every text of a JSON value, and changes neither keys nor the original', () => {
  const value = { secret: ['a secret', { count: 1, none: null }] }
  expect(createRedactor(['secret'], '*')(value)).toEqual({ secret: ['a *', { count: 1, none: null }] })
  expect(textsIn(value)).toEqual(['a secret', '1'])
})
