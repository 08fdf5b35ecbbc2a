import { readFileSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const readSql = (path) => readFileSync(new URL(path, import.meta.url), 'utf8')

/** Makes the shop's schema afresh: on the PostgreSQL at `url`, or else in a temporary embedded database. */
export async function createShopDatabase(url, shop) {
  if (url && !url.startsWith('pglite:')) {
    const { default: pg } = await import('pg')
    const client = new pg.Client(url)
    await client.connect()
    await loadShop(shop, (sql, values) => client.query(sql, values)).finally(() => client.end())
    return { url, label: 'schema toolweave_retail of DATABASE_URL', async remove() {} }
  }

  const { PGlite } = await import('@electric-sql/pglite')
  const folder = await mkdtemp(join(tmpdir(), 'toolweave-retail-'))
  const remove = () => rm(folder, { recursive: true, force: true })
  try {
    const db = await PGlite.create(folder)
    await loadShop(shop, (sql, values) => (values ? db.query(sql, values) : db.exec(sql))).finally(() =>
      db.close(),
    )
  } catch (error) {
    await remove()
    throw error
  }
  return { url: `pglite:${folder}`, label: 'a temporary embedded database', remove }
}

async function loadShop(shop, run) {
  await run('BEGIN')
  await run(readSql('../schema.sql'))
  await run('CREATE TEMPORARY TABLE source (file text, content jsonb) ON COMMIT DROP')
  for (const [name, { text }] of Object.entries(shop)) {
    await run('INSERT INTO source VALUES ($1, $2::text::jsonb)', [name, text])
  }
  await run(readSql('load.sql'))
  await run('COMMIT')
}
