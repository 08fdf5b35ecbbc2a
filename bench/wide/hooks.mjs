import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createEngine } from '../../dist/index.js'

const subject = { id: 'bench', roles: ['admin'] }
const HOOK = 'export function beforeCreate({ data }) { data.title = data.title.toUpperCase() }'

/** Creates rows in two like objects, of which one has a hook. */
export default async function measureHooks({ databaseUrl, quick }) {
  const schemaDir = mkdtempSync(join(tmpdir(), 'toolweave-bench-'))
  for (const name of ['plain', 'hooked']) writeObject(schemaDir, name)
  writeFileSync(join(schemaDir, 'objects/hooked/server.js'), HOOK)
  const engine = await createEngine({
    databaseUrl,
    schemaDir,
    tools: { guardrails: { rateLimit: false } },
    subsystems: { script: { enabled: true } },
    log: 'error',
  })

  let id = 0
  const row = (object) => ({ object, data: { id: ++id, title: 'a title' } })
  async function call(tool, args) {
    const result = await engine.tools.executor.execute(tool, args, { subject })
    if (result.isError) throw new Error(result.content[0].text)
  }
  const one = (object) => call('create_record', row(object))
  const batch = (object) =>
    call('batch_records', {
      operations: Array.from({ length: 1_000 }, () => ({ op: 'create', ...row(object) })),
    })

  try {
    await engine.migrate()
    const results = []
    for (const [what, write, rounds] of [
      ['One create', one, quick ? 50 : 2_000],
      ['A batch of 1,000 creates', batch, quick ? 1 : 9],
    ]) {
      results.push({
        name: `${what}, no hook`,
        value: await medianMs(() => write('plain'), rounds),
        unit: 'ms',
      })
      results.push({
        name: `${what}, with a hook`,
        value: await medianMs(() => write('hooked'), rounds),
        unit: 'ms',
      })
    }
    const last = await engine.dataAccess.findOne('hooked', id, { subject })
    if (last.title !== 'A TITLE') throw new Error('The hook did not run.')
    return results
  } finally {
    await engine.close()
    rmSync(schemaDir, { recursive: true })
  }
}

function writeObject(schemaDir, name) {
  const fields = [
    { name: 'id', type: 'integer', primary: true },
    { name: 'title', type: 'string' },
  ]
  const permissions = { admin: { read: 'all', create: true } }
  mkdirSync(join(schemaDir, 'objects', name), { recursive: true })
  writeFileSync(
    join(schemaDir, 'objects', name, 'schema.json'),
    JSON.stringify({ name, fields, permissions }),
  )
}

async function medianMs(work, rounds) {
  const times = []
  for (let round = 0; round < rounds; round++) {
    const startedAt = performance.now()
    await work()
    times.push(performance.now() - startedAt)
  }
  return times.sort((a, b) => a - b)[rounds >> 1]
}
