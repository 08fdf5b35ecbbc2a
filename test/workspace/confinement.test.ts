import { lstatSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { createWorkspace, SECRET } from './support.ts'

/** Commands that work as they are. Generated words go where the `%` is. */
const TEMPLATES = [
  'pwd %',
  'ls % a',
  'cat % a/file',
  'find a %',
  'find % a',
  'rg % . a',
  'grep % . a',
  'head % a/file',
  'tail % a/file',
  'wc % a/file',
  'sort % a/file',
  'uniq a/file %',
  'diff % a b',
  'cmp % a/file b/file',
  'node --check %',
]
const LETTERS = [...'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0.']
const LONG_FLAGS =
  `--output --out --files0-from --follow --dereference --dereference-recursive --recursive --file
  --ignore-file --exclude-from --from-file --to-file --new-file --hidden --no-ignore --files --regexp --check --
  -delete -fprint -fls -follow -newer -name -print -ls -files0-from`.split(/\s+/)
const INSIDE = `. a b a/ a/file b/file list out * */* **/* a/* .* - '' '.'`.split(' ')
const ESCAPES = `.. ../outside ../outside/secret.txt a/link a/dir a/dir/ a/dir/. a/dir/* dangling .*/outside/*
  '..'/outside \\../outside [.][.]/*`.split(/\s+/)

/** Every entry under a folder, with all that a write could change. */
function snapshot(folder) {
  return readdirSync(folder).map((name) => {
    const path = join(folder, name)
    const stats = lstatSync(path)
    const content = stats.isDirectory() ? snapshot(path) : stats.isFile() && readFileSync(path, 'latin1')
    return [name, stats.mode, stats.mtimeMs, stats.ctimeMs, content]
  })
}

test('no accepted command changes the tree or shows what lies outside the root', async () => {
  const ws = createWorkspace({
    'a/file': 'one\ntwo\n',
    'b/file': 'three\n',
    'b/link': 'four\n',
    'b/dir/secret.txt': 'five\n',
    list: '../outside/secret.txt\0',
    [`../outside/${SECRET}.txt`]: SECRET,
    // Programs quote the lines of these that they cannot parse.
    '../.ignore': `{${SECRET}`,
    '../package.json': SECRET,
  })
  symlinkSync('../../outside/secret.txt', ws.at('a/link'))
  symlinkSync('../../outside', ws.at('a/dir'))
  symlinkSync('../../.ignore', ws.at('a/.ignore'))
  symlinkSync('../outside/missing', ws.at('dangling'))
  const before = snapshot(ws.base)

  const paths = [...INSIDE, ...ESCAPES, `${ws.base}/outside/secret.txt`]
  const flags = [...LETTERS.map((letter) => `-${letter}`), ...LONG_FLAGS]
  const [path, flag] = [fc.constantFrom(...paths), fc.constantFrom(...flags)]
  const bundle = fc
    .tuple(fc.constantFrom(...LETTERS), fc.constantFrom(...LETTERS))
    .map(([a, b]) => `-${a}${b}`)
  const flagWithValue = fc.tuple(flag, fc.constantFrom('', '=', ' '), path).map((parts) => parts.join(''))
  const words = fc.array(fc.oneof(flag, bundle, flagWithValue, path, path), { minLength: 1, maxLength: 3 })

  const accepted = new Set()
  const property = fc.property(fc.constantFrom(...TEMPLATES), words, async (template, inserted) => {
    const result = await ws.run(template.replace('%', inserted.join(' '))).catch((error) => {
      expect(error.name).toBe('ToolError')
    })
    if (!result) return
    accepted.add(template)
    expect(result.stdout + result.stderr).not.toContain(SECRET)
    expect(snapshot(ws.base)).toEqual(before)
  })
  // Chance alone seldom pairs a command with its one harmful flag, so every single word is tried first.
  const singles = [...flags, ...flags.map((name) => `${name} list`), ...paths]
  const examples = TEMPLATES.flatMap((template) => singles.map((word): any => [template, [word]]))
  // No shrinking: once the tree has changed, every later command would seem to fail.
  await fc.assert(property, { seed: 6, examples, numRuns: examples.length + 2_000, endOnFailure: true })

  // A generator whose commands were all refused would show nothing.
  expect(accepted).toEqual(new Set(TEMPLATES))
})
