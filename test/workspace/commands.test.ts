import { symlinkSync } from 'node:fs'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { createFileSystemTools } from '../../src/workspace/index.ts'
import { createWorkspace, refused, SECRET } from './support.ts'

const FILES = {
  'n.txt': 'b 10\na 9\na 9\nc 1\n',
  'src/a.ts': 'const a = 1 // TODO\n',
  'src/deep/b.ts': 'a|b $HOME\n',
  'src/.hidden.ts': 'TODO\n',
  'my notes.md': 'TODO: price$\n',
  '-o.log': 'dash\n',
}

describe('everyday commands', () => {
  test.each([
    ['ls src', 'a.ts\ndeep\n'],
    ['ls -la src', /\.hidden\.ts\n.*a\.ts\n/],
    ['ls -d src/*/', 'src/deep/\n'],
    ['cat "my notes.md"', 'TODO: price$\n'],
    ['cat my\\ notes.md\n', 'TODO: price$\n'],
    ['cat -- -o.log', 'dash\n'],
    ['head -1 n.txt', 'b 10\n'],
    ['head n.txt --lines=1', 'b 10\n'],
    ['tail -n +4 n.txt', 'c 1\n'],
    ['wc -l n.txt', /4 n.txt/],
    ['sort -k2 -n n.txt', 'c 1\na 9\na 9\nb 10\n'],
    [`sort -t ' ' -rnuk2,2 n.txt`, 'b 10\na 9\nc 1\n'],
    ['uniq -d n.txt', 'a 9\n'],
    ['grep -rn const .', './src/a.ts:1:const a = 1 // TODO\n'],
    ['grep -rl TODO --include=*.md', 'my notes.md\n'],
    ['grep -c -e -x -e "9$" n.txt', '2\n'],
    ['grep -F "\\$HOME" src/deep/b.ts', 'a|b $HOME\n'],
    [`grep -c '' n.txt`, '4\n'],
    [`rg -n --glob '*.md' TODO`, 'my notes.md:1:TODO: price$\n'],
    [`rg 'const|HOME' src`, 'src/a.ts:const a = 1 // TODO\nsrc/deep/b.ts:a|b $HOME\n'],
    [`rg -F 'a|b $HOME' -l`, 'src/deep/b.ts\n'],
    ['rg --files -tts src/deep', 'src/deep/b.ts\n'],
    [`find . -type f -name 'b*.ts'`, './src/deep/b.ts\n'],
    ['find -name *.md', './my notes.md\n'],
    [`find src \\( -name x -o -name a.ts \\) ! -empty -printf '%f %TY\\n'`, /^a.ts \d{4}\n$/],
    ['find . -name -delete', ''],
    ['grep --color b n.txt', 'b 10\n'],
    ['grep --color=never b n.txt', 'b 10\n'],
    ['diff --color --unified=1 n.txt n.txt', ''],
    ['cmp n.txt n.txt', ''],
    ['node --version', `${process.version}\n`],
  ])('%s', async (command, stdout) => {
    expect(await createWorkspace(FILES).run(command)).toEqual({
      exitCode: 0,
      stdout: typeof stdout === 'string' ? stdout : expect.stringMatching(stdout),
      stderr: '',
    })
  })

  test('a failing command is a result, not a refusal', async () => {
    const ws = createWorkspace({ a: 'x\n', b: 'y\n' })
    expect(await ws.run('diff -u a b')).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('-x\n+y\n'),
    })
    expect(await ws.run('cat c')).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('No such file'),
    })
    expect((await ws.run('pwd')).stdout).toBe(`${ws.root}\n`)
  })

  test.each([
    ['ls src/*.ts', 'src/a.ts\n'],
    ['ls **/*.ts', 'src/a.ts\nsrc/deep/b.ts\n'],
    ['ls src/.*', 'src/.hidden.ts\n'],
    ['ls "my n"*', 'my notes.md\n'],
    ['ls [!m]*.tx?', 'n.txt\n'],
    ['sort *.log', 'dash\n'],
    [`ls '*.txt'`, ''],
    ['ls *.none', ''],
    ['cat */secret.txt', ''],
  ])('globs: %s', async (command, stdout) => {
    const ws = createWorkspace(FILES)
    symlinkSync('../outside', ws.at('link'))
    expect((await ws.run(command)).stdout).toBe(stdout)
  })

  test.each([
    ['ok.js', 'require("fs").writeFileSync("ran", "")', 0],
    ['ok.js', 'import fs from "fs"\nawait fs.promises.writeFile("ran", "")', 0],
    ['bad.js', '\nconst = 1', 1],
    ['bad.js', 'export const a = 1\nconst = 1', 1],
    ['bad.cjs', '\nexport const a = 1', 1],
    ['bad.mjs', '\nwith (a) {}', 1],
  ])('node --check %s holding %j exits %d and runs nothing', async (file, code, exitCode) => {
    const ws = createWorkspace({ [file]: code, '../package.json': SECRET })
    const stderr = exitCode ? expect.stringContaining(`${file}:2`) : ''
    expect(await ws.run(`node --check ${file}`)).toMatchObject({ exitCode, stderr })
    expect((await ws.run('ls')).stdout).toBe(`${file}\n`)
  })

  test("rg follows the root's ignore file, and none above it or behind a link", async () => {
    const ws = createWorkspace({
      a: '',
      b: '',
      c: '',
      '.gitignore': 'a',
      '../.ignore': 'b',
      '../outside/rules': 'c',
    })
    symlinkSync('../outside/rules', ws.at('.ignore'))
    expect((await ws.run('rg --files')).stdout).toBe('b\nc\n')
    expect((await ws.run('rg --files --no-ignore')).stdout).toBe('a\nb\nc\n')
  })
})

describe('refusals', () => {
  test.each([
    ['cat n.txt | wc', /Pipes/],
    ['cat n.txt>out', /Redirects/],
    ['cat < n.txt', /Redirects/],
    ['ls; ls', /Chained/],
    ['ls && ls', /Chained/],
    ['ls\nls', /Several lines/],
    ['cat $(pwd)', /substitution/],
    ['cat "`pwd`"', /substitution/],
    ['cat "$HOME"', /substitution/],
    ['cat {a,b}', /Brace/],
    ['cat *a*a*a*a*b', /stars/],
    [`cat 'n.txt`, /unterminated/],
    ['cat "n.txt\\"', /unterminated/],
    [' ', /empty/],
    ['sh -c pwd', /interpreters/],
    ['curl --version', /network/],
    ['/bin/ls', /not allowed/],
    ['A=1 ls', /not allowed/],
    ['constructor', /not allowed/],
    ['node src/a.ts', /interpreter/],
    ['node -e 1', /interpreter/],
    ['node --check --require=./n.txt', /interpreter/],
    ['node --check n.txt --import=./n.txt', /interpreter/],
    ['find . -exec pwd {} +', /"-exec"/],
    ['find . -delete', /"-delete"/],
    ['find . -fprint out', /"-fprint"/],
    ['find -L .', /"-L"/],
    ['find . -printf %-5Y', /follows symlinks/],
    ['rg --pre pwd a', /"--pre"/],
    ['rg --pre=pwd a', /"--pre"/],
    ['rg -nz a', /"-z"/],
    ['rg -L a', /"-L"/],
    ['sort -oout n.txt', /"-o"/],
    ['sort -rno out n.txt', /"-o"/],
    ['sort n.txt --out=out', /"--out"/],
    ['sort --rev n.txt', /"--rev"/],
    ['sort --check=x n.txt', /takes no value/],
    ['sort n.txt -k', /needs a value/],
    ['wc --files0-from=n.txt', /"--files0-from"/],
    ['grep -nR a .', /"-R"/],
    ['grep a', /no standard input/],
    ['tail -f n.txt', /"-f"/],
    ['uniq n.txt out', /at most 1/],
    ['uniq *.*', /at most 1/],
  ])('%j', async (command, why) => {
    await expect(createWorkspace(FILES).run(command)).rejects.toMatchObject(refused('workspace.command', why))
  })

  test.each([
    'cat P',
    'ls P',
    'grep -fP n.txt',
    'grep P -e a',
    'rg --file=P',
    'rg --files P',
    'find P',
    'find . -newer P',
    'diff n.txt P',
    'node --check P',
  ])('%s checks the path', async (command) => {
    const ws = createWorkspace(FILES)
    symlinkSync('../outside', ws.at('link'))
    for (const path of [
      '../outside/secret.txt',
      `${ws.base}/outside/secret.txt`,
      'link/secret.txt',
      'link/*',
    ]) {
      await expect(ws.run(command.replace('P', path))).rejects.toMatchObject(refused('workspace.path'))
    }
  })

  test.each([
    'diff -r a b',
    'diff a b',
    'diff a b/file',
    'diff -rN a b',
    'grep -r . a',
    'rg -uuu . a',
    'ls -R a',
    'find a',
  ])('%s does not follow the links that it meets', async (command) => {
    const ws = createWorkspace({
      'a/plain': 'x\n',
      'b/file': 'y\n',
      'b/dir/secret.txt': 'z\n',
      [`../outside/${SECRET}`]: '',
    })
    symlinkSync('../../outside/secret.txt', ws.at('a/file'))
    symlinkSync('../../outside', ws.at('a/dir'))
    const { stdout, stderr } = await ws.run(command)
    expect(stdout).not.toBe('')
    expect(stdout + stderr).not.toContain(SECRET)
  })
})

describe('limits and rules of your own', () => {
  const sleep = { name: 'sleep', textOperands: 1, maxPaths: 0 }

  test('output past the cap is cut and marked', async () => {
    const ws = createWorkspace({ a: 'é'.repeat(500_000) }, { maxOutputBytes: 101 })
    const result = await ws.run('cat a')
    expect(result).toMatchObject({ exitCode: 0, truncated: true })
    expect(result.stdout).toMatch(/^é+\n\[truncated at 101 bytes\]$/)
    expect(Buffer.byteLength(result.stdout)).toBeLessThanOrEqual(101)
  })

  test('a time-out ends the process', async () => {
    const ws = createWorkspace({}, { timeoutMs: 50, allowedBashCommands: [sleep] })
    expect(await ws.run('sleep 600')).toMatchObject({
      exitCode: 124,
      timedOut: true,
      stderr: expect.stringMatching(/timed out/),
    })
  })

  test('an abort ends the process', async () => {
    const ws = createWorkspace({}, { timeoutMs: 600_000, allowedBashCommands: [sleep] })
    const call = ws.call('bash_command', { command: 'sleep 600' }, { signal: AbortSignal.timeout(50) })
    await expect(call).rejects.toThrow(/abort/)
  })

  test("a command gets none of the host's environment, its PATH included", async () => {
    const ws = createWorkspace({}, { allowedBashCommands: [{ name: 'env', maxPaths: 0 }] })
    vi.stubEnv('PATH', ws.root)
    onTestFinished(() => void vi.unstubAllEnvs())
    expect((await ws.run('env')).stdout).toBe('PATH=/usr/bin:/bin:/usr/local/bin\nLC_ALL=C.UTF-8\n')
  })

  test('the list replaces the defaults, and rules of your own are enforced', async () => {
    const cut = { name: 'cut', valueFlags: ['-d', '-f'] }
    const ws = createWorkspace(FILES, { allowedBashCommands: ['pwd', cut, { name: 'not-installed' }] })
    expect((await ws.run(`cut -d' ' -f2 n.txt`)).stdout).toBe('10\n9\n9\n1\n')
    await expect(ws.run('cut -c1 n.txt')).rejects.toThrow('"-c"')
    await expect(ws.run('cut -f1 ../outside/secret.txt')).rejects.toThrow('traversal')
    await expect(ws.run('cat n.txt')).rejects.toThrow('not allowed')
    await expect(ws.run('not-installed')).rejects.toThrow('is not installed')
  })

  test('a name with no rules is refused when the tools are made', () => {
    expect(() => createFileSystemTools({ allowedBashCommands: ['git'] })).toThrow(
      /"git", which has no built-in rules/,
    )
  })
})
