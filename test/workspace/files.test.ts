import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { chmodSync, existsSync, linkSync, readdirSync, statSync, symlinkSync, truncateSync } from 'node:fs'
import * as fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { createFileSystemTools } from '../../src/workspace/index.ts'
import { createWorkspace, refused, SECRET } from './support.ts'

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex')

describe('createFileSystemTools', () => {
  test('gives four tools, and makes ./workspace only at first use', async () => {
    const { root, at, text } = createWorkspace()
    const cwd = vi.spyOn(process, 'cwd').mockReturnValue(root)
    const tools = createFileSystemTools()
    cwd.mockRestore()
    expect(tools.map((tool) => tool.name)).toEqual(['read_file', 'write_file', 'edit_file', 'bash_command'])
    expect(existsSync(at('workspace'))).toBe(false)
    await tools[1].execute({ file_path: 'a.txt', content: 'a' })
    expect(text('workspace/a.txt')).toBe('a')
  })

  test.each([{ rootdir: 'x' }, { timeoutMs: 0 }, { maxOutputBytes: 1.5 }, { rootDir: '' }])(
    'refuses the options %o',
    (options) => expect(() => createFileSystemTools(options)).toThrow(Object.keys(options)[0]),
  )

  test.each([
    ['read_file', undefined],
    ['read_file', { file_path: 'a', offset: -1 }],
    ['write_file', { file_path: 'a' }],
    ['write_file', { file_path: 'a', content: '\ud800' }],
    ['edit_file', { file_path: 'a', old_string: '', new_string: 'x' }],
    ['bash_command', { command: 'ls', cwd: 'a' }],
  ])('%s called directly refuses %j', async (name, args) => {
    await expect(createWorkspace({ a: 'a' }).call(name, args)).rejects.toMatchObject(
      refused('tool.invalidArguments'),
    )
  })

  test('the root itself may be a symlink', async () => {
    const { base, root } = createWorkspace({ a: 'a' })
    symlinkSync(root, `${base}/alias`)
    const [read] = createFileSystemTools({ rootDir: `${base}/alias` })
    expect(await read.execute({ file_path: 'a' })).toMatchObject({ content: 'a' })
  })
})

describe('paths', () => {
  test.each([
    ['$BASE/outside/secret.txt', /absolute/],
    ['C:\\secret.txt', /absolute/],
    ['~/secret.txt', /absolute/],
    ['../outside/secret.txt', /traversal/],
    ['dir/../../outside/secret.txt', /traversal/],
    ['..\\outside\\secret.txt', /traversal/],
    ['file-link', /symlink/],
    ['dir-link/secret.txt', /symlink/],
    ['dir-link/new/file.txt', /symlink/],
    ['dangling', /symlink/],
    ['dangling/file.txt', /symlink/],
    ['pipe', /special file/],
    ['dir', /directory/],
    ['new/', /directory/],
    ['dir/a.txt/b', /is a file/],
    ['a\0b', /NUL/],
    ['', /empty/],
  ])('%j is refused by every file tool', async (text, why) => {
    const ws = createWorkspace({ 'dir/a.txt': 'a' })
    symlinkSync('../outside/secret.txt', ws.at('file-link'))
    symlinkSync('../outside', ws.at('dir-link'))
    symlinkSync('../outside/missing', ws.at('dangling'))
    execFileSync('mkfifo', [ws.at('pipe')])
    const path = text.replace('$BASE', ws.base)
    for (const attempt of [
      () => ws.read(path),
      () => ws.write(path, 'x'),
      () => ws.edit(path, SECRET, 'x'),
    ]) {
      await expect(attempt()).rejects.toMatchObject(refused('workspace.path', why))
    }
    expect(readdirSync(ws.at('../outside'))).toEqual(['secret.txt'])
    expect(ws.text('../outside/secret.txt')).toBe(`${SECRET}\n`)
  })

  test.each(['..notes', 'a..b/c', 'with space/日本語.txt', '-rf', 'x'.repeat(255)])(
    '%s is a name',
    async (path) => {
      const ws = createWorkspace()
      await ws.write(path, 'text')
      expect(await ws.read(`./${path}`)).toMatchObject({ content: 'text', resource: `file:${path}` })
    },
  )

  test("an operating system's refusal does not show the host's paths", async () => {
    const ws = createWorkspace()
    const error = await ws.write('x'.repeat(300), 'text').catch((thrown) => thrown)
    expect(error).toMatchObject(refused('workspace.io', /ENAMETOOLONG/))
    expect(error.message).not.toContain(ws.base)
  })
})

describe('read_file', () => {
  test('pages by lines, with the hash of the whole file', async () => {
    const ws = createWorkspace({ a: 'one\ntwo\nthree' })
    const hash = sha256('one\ntwo\nthree')
    expect(await ws.read('a', { offset: 1, limit: 1 })).toEqual({
      ok: true,
      resource: 'file:a',
      version: hash,
      file_path: 'a',
      hash,
      content: 'two\n',
      hasMore: true,
      nextOffset: 2,
      totalLines: 3,
      bytes: 13,
    })
    expect(await ws.read('a', { offset: 2 })).toMatchObject({ content: 'three', hasMore: false })
    expect(await ws.read('a', { offset: 9 })).toMatchObject({ content: '', hasMore: false })
  })

  test('pages that stop at the byte cap add up to the file', async () => {
    const text = Array.from({ length: 40_000 }, (_, line) => `línea ${line} 日本語\r\n`).join('')
    const ws = createWorkspace({ a: `\uFEFF${text}` }, { maxOutputBytes: 30_001 })
    let whole = ''
    for (let offset = 0; offset !== undefined;) {
      const page = await ws.read('a', { offset })
      expect(Buffer.byteLength(page.content)).toBeLessThanOrEqual(30_001)
      whole += page.content
      offset = page.nextOffset
    }
    expect(whole).toBe(text)
  })

  test('a line longer than a page is cut between characters, and marked', async () => {
    const ws = createWorkspace({ a: `${'😀'.repeat(500_000)}\nnext\n` }, { maxOutputBytes: 100 })
    const page = await ws.read('a')
    expect(page).toMatchObject({ truncated: true, hasMore: true, nextOffset: 1 })
    expect(page.content).toMatch(/^(😀)+\n\[truncated at 100 bytes\]$/u)
    expect(Buffer.byteLength(page.content)).toBeLessThanOrEqual(100)
  })

  test('an empty file, a missing one and a binary one', async () => {
    const ws = createWorkspace({ empty: '', binary: Buffer.from([1, 0, 2]) })
    expect(await ws.read('empty')).toMatchObject({ content: '', hasMore: false, totalLines: 0 })
    await expect(ws.read('missing')).rejects.toMatchObject(refused('workspace.notFound'))
    await expect(ws.read('binary')).rejects.toMatchObject(refused('workspace.notText', /binary/))
  })
})

describe('edit_file', () => {
  test.each([
    ['replacement patterns', 'a X b', 'X', "$& $$ $1 $` $'", "a $& $$ $1 $` $' b"],
    ['regular expression symbols', 'a.*(b a', '.*(', '', 'ab a'],
    ['LF search in a CRLF file', 'a\r\nb\r\nc\r\n', 'a\nb', 'x\ny\nz', 'x\r\ny\r\nz\r\nc\r\n'],
    ['CRLF search in an LF file', 'a\nb\nc\n', 'a\r\nb', 'x\r\ny', 'x\ny\nc\n'],
    ['a match that starts at a line end', 'a\r\nb\r\n', '\nb', '', 'a\r\n'],
    ['new lines on the unfinished last line', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
    ['mixed ends around the match', 'a\r\nb\nc\r\nd\n', 'c', 'x\ny', 'a\r\nb\nx\r\ny\r\nd\n'],
    ['mixed ends in the match', 'a\r\nb\nc\r\nd', 'a\nb\nc\nd', 'a\nB\nc\nd', 'a\r\nB\nc\r\nd'],
    ['a line added among mixed ends', 'a\r\nb\nc\r\n', 'a\nb\nc\n', 'x\na\nb\nc\n', 'x\r\na\r\nb\nc\r\n'],
    ['a line taken from mixed ends', 'a\r\nb\nc\r\n', 'a\nb\nc\n', 'b\nc\n', 'b\nc\r\n'],
    ['a lone CR', 'a\rb\r\n', 'b', 'c', 'a\rc\r\n'],
    ['a BOM', '\uFEFFa\n', 'a', 'é', '\uFEFFé\n'],
    ['a change of line ends alone', 'a\r\nb\r\n', 'a\r\n', 'a\n', 'a\nb\r\n'],
  ])('%s', async (_name, before, search, replacement, after) => {
    const ws = createWorkspace({ a: before })
    expect(await ws.edit('a', search, replacement)).toMatchObject({ replacements: 1, version: sha256(after) })
    expect(ws.text('a')).toBe(after)
  })

  test('replace_all replaces every match, and not its own output', async () => {
    const ws = createWorkspace({ a: 'x\r\nx\nx' })
    expect(await ws.edit('a', 'x', 'x\n$&', { replace_all: true })).toMatchObject({ replacements: 3 })
    expect(ws.text('a')).toBe('x\r\n$&\r\nx\n$&\nx\n$&')
  })

  test('every byte outside the match stays, whatever the encoding and line ends', async () => {
    const ws = createWorkspace()
    const bytes = fc.array(fc.constantFrom(10, 13, 32, 97, 0x80, 0xc3, 0xe9, 0xef, 0xff)).map(Buffer.from)
    const property = fc.property(bytes, bytes, async (head, tail) => {
      ws.put('a', Buffer.concat([head, Buffer.from('<one\r\ntwo>'), tail]))
      await ws.edit('a', '<one\ntwo>', '<uno\ndos>')
      expect(ws.bytes('a')).toEqual(Buffer.concat([head, Buffer.from('<uno\r\ndos>'), tail]))
    })
    await fc.assert(property, { seed: 6, numRuns: 100 })
  })

  test.each([
    ['a missing match', 'abc', 'x', {}, 'workspace.match', /not found/],
    ['two matches', 'x\ny\nx', 'x', {}, 'workspace.match', /line 1 and again at line 3/],
    ['overlapping matches', 'aaa', 'aa', {}, 'workspace.match', /ambiguous/],
    ['matches that differ in line ends', 'a\nb a\r\nb', 'a\nb', {}, 'workspace.match', /ambiguous/],
    ['a stale hash', 'x', 'x', { expected_hash: sha256('old') }, 'workspace.stale', /stale/],
    [
      'a binary file with no NUL',
      Buffer.from('\x89PNG\r\n\x1a\nx', 'latin1'),
      'x',
      {},
      'workspace.notText',
      /binary/,
    ],
    ['a binary file', `x${' '.repeat(20_000)}\0`, 'x', {}, 'workspace.notText', /binary/],
  ])('%s is refused, and the file stays', async (_name, content, search, more, code, why) => {
    const ws = createWorkspace({ a: content })
    await expect(ws.edit('a', search, 'y', more)).rejects.toMatchObject(refused(code, why))
    expect(ws.bytes('a')).toEqual(Buffer.from(content))
    expect(readdirSync(ws.root)).toEqual(['a'])
  })

  test('a file or a result past the size limit is refused', async () => {
    const ws = createWorkspace({ huge: '', small: 'x'.repeat(100_000) })
    truncateSync(ws.at('huge'), 2 ** 32)
    await expect(ws.edit('huge', 'x', 'y')).rejects.toMatchObject(refused('workspace.tooLarge'))
    const blowUp = ws.edit('small', 'x', 'y'.repeat(100_000), { replace_all: true })
    await expect(blowUp).rejects.toMatchObject(refused('workspace.tooLarge'))
  })

  test('parallel edits of one file all land, in order, whatever fails among them', async () => {
    const ws = createWorkspace({ a: '0;' })
    const edits = Array.from({ length: 30 }, (_, n) => [
      ws.edit(n % 2 ? 'a' : './a', `${n};`, `${n},${n + 1};`),
      ws.edit('a', '?', ''),
    ])
    await Promise.allSettled(edits.flat())
    expect(ws.text('a')).toBe(`${[...Array(31).keys()]};`)
  })

  test('of two parallel edits from one hash, one wins', async () => {
    const ws = createWorkspace({ a: 'x y' })
    const { hash } = await ws.read('a')
    const results = await Promise.allSettled(
      ['x', 'y'].map((old) => ws.edit('a', old, '!', { expected_hash: hash })),
    )
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected'])
    expect(ws.text('a')).toBe('! y')
  })
})

describe('write_file', () => {
  test('makes folders, and writes a new file exactly', async () => {
    const ws = createWorkspace()
    expect(await ws.write('a/b/c.txt', 'x\r\n$&\n')).toMatchObject({ created: true, bytes: 6 })
    expect(ws.text('a/b/c.txt')).toBe('x\r\n$&\n')
  })

  test.each([
    ['CRLF and a BOM', '\uFEFFa\r\nb\r\n', 'x\ny\n', '\uFEFFx\r\ny\r\n'],
    ['mixed ends', 'a\nb\r\nc\n', 'a\nb\nC\n', 'a\nb\r\nC\n'],
    ['ends that the content states', 'a\n', 'x\r\ny\n', 'x\r\ny\n'],
    ['nothing of a binary file', '\0\r\n', 'x\n', 'x\n'],
  ])('keeps %s', async (_name, before, content, after) => {
    const ws = createWorkspace({ a: before })
    await ws.write('a', content)
    expect(ws.text('a')).toBe(after)
  })

  test('will not write back the marks that stood for bytes which are not UTF-8', async () => {
    const ws = createWorkspace({ a: Buffer.from('café', 'latin1') })
    const { content, note } = await ws.read('a')
    expect(note).toMatch(/not UTF-8/)
    await expect(ws.write('a', `${content}!`)).rejects.toMatchObject(refused('workspace.notText'))
  })

  test('expected_hash guards a file that changed or went', async () => {
    const ws = createWorkspace({ a: 'one' })
    const stale = { expected_hash: (await ws.read('a')).hash }
    await ws.write('a', 'two', stale)
    await expect(ws.write('a', 'three', stale)).rejects.toMatchObject(refused('workspace.stale'))
    await expect(ws.write('new/b', 'three', stale)).rejects.toMatchObject(refused('workspace.stale'))
    expect([ws.text('a'), readdirSync(ws.root)]).toEqual(['two', ['a']])
  })

  test.each([0o755, 0o600, 0o666])('keeps mode %d through a write and an edit', async (mode) => {
    const ws = createWorkspace({ a: 'one' })
    chmodSync(ws.at('a'), mode)
    await ws.write('a', 'two')
    await ws.edit('a', 'two', 'three')
    expect(statSync(ws.at('a')).mode & 0o7777).toBe(mode)
  })

  test('does not write through a hard link', async () => {
    const ws = createWorkspace()
    linkSync(ws.at('../outside/secret.txt'), ws.at('a'))
    await ws.write('a', 'new')
    expect(ws.text('../outside/secret.txt')).toBe(`${SECRET}\n`)
  })

  test('a reader sees the old file or the new one, never a part', async () => {
    const versions = ['a', 'b'].map((letter) => letter.repeat(2_000_000))
    const ws = createWorkspace({ a: versions[0] })
    let writing = true
    const writes = Promise.all([1, 0, 1, 0].map((n) => ws.write('a', versions[n]))).finally(() => {
      writing = false
    })
    const hashes = versions.map(sha256)
    while (writing) expect(hashes).toContain((await ws.read('a')).hash)
    await writes
  })

  test('a call that is aborted midway leaves nothing behind', async () => {
    const ws = createWorkspace({ a: 'one' })
    const controller = new AbortController()
    const write = ws.call('write_file', { file_path: 'a', content: 'two' }, { signal: controller.signal })
    controller.abort()
    await expect(write).rejects.toThrow(/abort/)
    expect([ws.text('a'), readdirSync(ws.root)]).toEqual(['one', ['a']])
  })
})
