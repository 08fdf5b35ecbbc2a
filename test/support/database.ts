import { randomBytes } from 'node:crypto'
import { existsSync, readFileSync } from 'node:fs'
import { cp, mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { runSql } from './servers.mjs'

const serverUrl = process.env.TEST_DATABASE_URL

export const onPostgres = Boolean(serverUrl)

export interface TestDatabase {
  readonly url: string
  drop(): Promise<void>
}

/** A fresh, empty database: on TEST_DATABASE_URL when that is set, else embedded. */
export function createTestDatabase(): Promise<TestDatabase> {
  return serverUrl ? createOnServer(serverUrl) : createEmbeddedDatabase()
}

async function createOnServer(adminUrl: string): Promise<TestDatabase> {
  const name = `weave_test_${randomBytes(8).toString('hex')}`
  await runSql(adminUrl, `CREATE DATABASE ${name} TEMPLATE template0 ENCODING 'UTF8'`)
  const url = new URL(adminUrl)
  url.pathname = `/${name}`
  return {
    url: url.href,
    async drop() {
      await runSql(adminUrl, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`)
    },
  }
}

export async function createEmbeddedDatabase(): Promise<TestDatabase> {
  const folder = await mkdtemp(join(tmpdir(), 'weave-test-'))
  await copyEmptyDatabase(folder)
  return { url: `pglite:${folder}`, drop: () => rm(folder, { recursive: true, force: true }) }
}

export async function copyEmptyDatabase(folder: string): Promise<void> {
  await cp(await (template ??= findTemplate()), folder, { recursive: true })
}

let template: Promise<string> | undefined

/** initdb takes seconds, so it runs once. The rename is atomic: a process that loses the race uses the winner's. */
async function findTemplate(): Promise<string> {
  const modules = fileURLToPath(new URL('../../node_modules/', import.meta.url))
  const { version } = JSON.parse(readFileSync(join(modules, '@electric-sql/pglite/package.json'), 'utf8'))
  const cache = join(modules, '.cache/toolweave')
  const folder = join(cache, `pglite-${version}`)
  if (existsSync(folder)) return folder

  await mkdir(cache, { recursive: true })
  const draft = await mkdtemp(join(cache, 'draft-'))
  const { PGlite } = await import('@electric-sql/pglite')
  await (await PGlite.create(draft)).close()
  // template0 and template1 are two thirds of the files, and nothing opens them.
  for (const oid of ['1', '4']) await rm(join(draft, 'base', oid), { recursive: true })
  await rename(draft, folder).catch(async (error) => {
    if (!existsSync(folder)) throw error
    await rm(draft, { recursive: true })
  })
  return folder
}
