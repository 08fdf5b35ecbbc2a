import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { createProject, repository } from '../support/cli.ts'

const tool = (name: string) =>
  `{ name: '${name}', description: 'A tool', inputSchema: { type: 'object' }, handler: () => 1 }`
const policy = (name: string) => `{ name: '${name}', decide: () => ({ allow: true }) }`

/** Loads under plain Node, since the test runner would read TypeScript by itself. */
async function load(loader: 'loadTools' | 'loadPolicies', files: Record<string, unknown>) {
  const root = createProject(files)
  const script = `
    import { ${loader} } from '${pathToFileURL(join(repository, 'dist/tools/loader.js')).href}'
    const problems = []
    const found = await ${loader}('folder', problems)
    console.log(JSON.stringify({ names: found.map((entry) => (entry.definition ?? entry.policy).name), problems }))`
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], {
    cwd: root,
  })
  return JSON.parse(stdout.replaceAll(`${root}/`, ''))
}

test.each([{ type: 'module' }, { type: 'commonjs' }, {}])(
  'tools of every kind load, in a package of %j',
  async (manifest) => {
    const result = await load('loadTools', {
      'package.json': manifest,
      'lib/index.ts': `export enum Names { Ts = 'ts' }`,
      'folder/a.ts': `\uFEFFimport { z } from 'zod'\r\nimport { Names } from '../lib'\r\nawait 0\r\nexport default { ...${tool('')}, name: z.string().parse(Names.Ts) as string }`,
      'folder/b.mjs': `export default ${tool('mjs')}`,
      'folder/c.cjs': `module.exports = ${tool('cjs')}`,
      'folder/d.js': `${manifest.type === 'module' ? 'export default' : 'module.exports ='} ${tool('js')}`,
      'folder/e.tool.ts': `export const schema = {}; export function handler() {}; export const named = ${tool('named')}`,
      'folder/f.cjs': `exports.__esModule = true; exports.default = ${tool('compiled')}`,
      'folder/g.js': `import 'zod'\nexport default ${tool('esm')}`,
      'folder/index.ts': `export { named } from './e.tool.js'`,
      ...Object.fromEntries(
        ['a.test.ts', 'a.tool.spec.ts', 'a.d.ts', '_helper.ts', 'notes.md', 'lib/helper.ts'].map((name) => [
          `folder/${name}`,
          'not code at all',
        ]),
      ),
    })
    expect(result).toEqual({ names: ['ts', 'mjs', 'cjs', 'js', 'named', 'compiled', 'esm'], problems: [] })
  },
)

test('JavaScript may import zod before the project has installed it', async () => {
  const result = await load('loadTools', { 'folder/a.mjs': `import 'zod'; export default ${tool('a')}` })
  expect(result).toEqual({ names: ['a'], problems: [] })
})

test('every bad file is named with its cause, and the good ones are still found', async () => {
  const { names, problems } = await load('loadTools', {
    'folder/empty.ts': 'export const limit = 1',
    'folder/good.ts': `export default ${tool('good')}`,
    'folder/missing.ts': `import 'no-such-package'`,
    'folder/syntax.ts': '\n\nexport default {{',
    'folder/throws.mjs': `\nthrow new Error('no settings')`,
  })
  expect(names).toEqual(['good'])
  expect(problems).toMatchObject([
    { file: 'folder/empty.ts', message: expect.stringContaining('exports no tool') },
    { file: 'folder/missing.ts', message: expect.stringContaining('no-such-package') },
    { file: 'folder/syntax.ts', place: 'line 3' },
    { file: 'folder/throws.mjs', place: 'line 2', message: expect.stringContaining('no settings') },
  ])
})

test('no policy is passed over: in a list, beside a default export, or in a subfolder', async () => {
  const result = await load('loadPolicies', {
    'folder/a.mjs': `export default [${policy('a')}, ${policy('b')}]; export const c = ${policy('c')}`,
    'folder/money/d.cjs': `module.exports = { d: ${policy('d')} }`,
  })
  expect(result).toEqual({ names: ['a', 'b', 'c', 'd'], problems: [] })
})

test.each([
  ['is missing', {}, /cannot be read/],
  ['holds no policy', { 'folder/README.md': '' }, /holds no policy/],
  ['holds an empty list', { 'folder/a.mjs': 'export default []' }, /exports no policy/],
])('a policy folder that %s is a problem', async (_, files, message) => {
  expect((await load('loadPolicies', files)).problems).toEqual([
    expect.objectContaining({ message: expect.stringMatching(message) }),
  ])
})
