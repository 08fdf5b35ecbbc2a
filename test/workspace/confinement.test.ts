import { lstatSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { createWorkspace, SECRET } from './support.ts'

const COMMANDS = 'pwd ls cat find rg grep head tail wc sort uniq diff cmp node'.split(' ')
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

  const inside = fc.constantFrom(...INSIDE)
  const path = fc.oneof(inside, inside, inside, fc.constantFrom(...ESCAPES, `${ws.base}/outside/secret.txt`))
  const shortFlag = fc
    .array(fc.constantFrom(...LETTERS), { minLength: 1, maxLength: 2 })
    .map((letters) => `-${letters.join('')}`)
  const flag = fc.oneof(
    shortFlag,
    fc.constantFrom('-r', '-R', '-o', '-f', '-L'),
    fc.constantFrom(...LONG_FLAGS),
  )
  const flagWithValue = fc.tuple(flag, fc.constantFrom('', '=', ' '), path).map((parts) => parts.join(''))
  const commands = fc
    .tuple(
      fc.constantFrom(...COMMANDS),
      fc.array(fc.oneof(flag, flag, flagWithValue, path, path, path), { minLength: 1, maxLength: 4 }),
    )
    .map(([name, words]) => [name, ...words].join(' '))

  const accepted = new Map(COMMANDS.map((name) => [name, 0]))
  const property = fc.asyncProperty(commands, async (command) => {
    const result = await ws.run(command).catch((error) => {
      expect(error.name).toBe('ToolError')
    })
    if (!result) return
    const [name] = command.split(' ')
    accepted.set(name, accepted.get(name) + 1)
    expect(result.stdout + result.stderr).not.toContain(SECRET)
    expect(snapshot(ws.base)).toEqual(before)
  })
  await fc.assert(property, { seed: 6, numRuns: 8_000 })

  // A generator whose commands were all refused would show nothing.
  for (const name of COMMANDS.filter((name) => name !== 'pwd' && name !== 'node')) {
    expect(accepted.get(name), name).toBeGreaterThan(10)
  }
})
