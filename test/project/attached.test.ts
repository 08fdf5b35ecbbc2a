import { expect, test } from 'vitest'
import { newProject } from './support.ts'

test('a command that runs inside `weave serve` reads draft policies as they are now', async () => {
  const project = await newProject({}, { database: false })
  project.env.DATABASE_URL = 'pglite:data'
  await project.run('migrate')
  const server = await project.start('serve')
  await server.call('search_records', { object: 'task' })
  const judge = async (verdict: string) => {
    project.write({
      'drafts/draft.ts': `import { verdict } from '../verdict.ts'\nexport default { name: 'draft', decide: () => verdict }`,
      'verdict.ts': `export const verdict = ${verdict}`,
    })
    return JSON.parse((await project.run('policy', 'test', '--policies', 'drafts', '--json')).stdout)
  }
  expect(await judge('{ allow: true }')).toMatchObject({ unchanged: 1, changed: [] })
  expect(await judge(`{ allow: false, reason: 'No' }`)).toMatchObject({
    changed: [{ tool: 'search_records' }],
  })
})
