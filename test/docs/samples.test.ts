import { spawnSync } from 'node:child_process'
import { readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createProject, repository } from '../support/cli.ts'

/** Each block marked `ts`, by a file name that leads back to it. A block marked `ts fragment` is passed over. */
function samplesIn(page: string, text: string) {
  return [...text.matchAll(/^ *```(?:ts|typescript)\r?\n(.*?)^ *```/gms)].map(({ 1: code, index }) => {
    const line = text.slice(0, index).split('\n').length
    return [`${page}.line-${line}.ts`, `${code}\nexport {}\n`]
  })
}

test('every TypeScript sample in the manual compiles against the built package', () => {
  const pages = [
    'docs',
    'examples',
    ...readdirSync(repository).filter((name) => name.endsWith('.md')),
  ].flatMap(function find(path): string[] {
    if (path.endsWith('.md')) return [path]
    const entries = readdirSync(join(repository, path), { withFileTypes: true })
    return entries
      .filter(
        (entry) =>
          !/^(\.|node_modules)/.test(entry.name) && (entry.isDirectory() || entry.name.endsWith('.md')),
      )
      .flatMap((entry) => find(join(path, entry.name)))
  })
  const samples = pages.flatMap((page) => samplesIn(page, readFileSync(join(repository, page), 'utf8')))
  expect(samples.length).toBeGreaterThan(5)

  const { compilerOptions } = JSON.parse(
    readFileSync(join(repository, 'templates/project/tsconfig.json'), 'utf8'),
  )
  const dist = join(repository, 'dist')
  const root = createProject({
    ...Object.fromEntries(samples),
    'canary.ts': `import { defineConfig } from 'toolweave'\ndefineConfig({ noSuchKey: 1 })`,
    'tsconfig.json': {
      compilerOptions: {
        ...compilerOptions,
        paths: { toolweave: [`${dist}/index.d.ts`], 'toolweave/*': [`${dist}/*/index.d.ts`] },
      },
      include: ['**/*.ts', join(repository, 'templates/project'), join(repository, 'examples/helpdesk')],
    },
  })
  symlinkSync(join(repository, 'node_modules'), join(root, 'node_modules'))
  const { stdout } = spawnSync(join(repository, 'node_modules/.bin/tsc'), ['--pretty', 'false'], {
    cwd: root,
    encoding: 'utf8',
  })
  // The canary's error shows that the package's types were really found.
  expect(stdout.trim().split('\n')).toEqual([expect.stringMatching(/^canary\.ts.*noSuchKey/)])
})
