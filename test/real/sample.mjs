import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { createEngine } from '../../dist/index.js'
import { findProgram, runSql } from '../support/servers.mjs'

const WEAVE = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))

/** The sample's SQL, schema first, less the lines that would choose its database or its owner. */
function scriptOf(folder) {
  const names = readdirSync(folder).filter((name) => name.endsWith('.sql'))
  return names
    .sort((a, b) => b.includes('schema') - a.includes('schema'))
    .map((name) => readFileSync(join(folder, name), 'utf8').replace(/^\ufeff/, ''))
    .join('\n')
    .replace(/^(?:(?:DROP|CREATE) DATABASE |\\c |ALTER .* OWNER TO |GRANT |REVOKE ).*$/gm, '')
}

/** Loads a sample into a database of its own, runs `weave introspect` on it, and serves the result unedited. */
export async function withSample({ name, folder, serverUrl }, work) {
  const database = `weave_real_${name}_${randomBytes(4).toString('hex')}`
  const url = Object.assign(new URL(serverUrl), { pathname: `/${database}` }).href
  const scratch = mkdtempSync(join(tmpdir(), 'weave-real-'))
  const opened = []
  const sql = (text, values) =>
    runSql(`${url}${url.includes('?') ? '&' : '?'}options=-cTimeZone%3DUTC`, text, values)
  const weave = (...args) =>
    execFileSync(process.execPath, [WEAVE, ...args], {
      cwd: scratch,
      env: { ...process.env, DATABASE_URL: url },
      encoding: 'utf8',
    })

  async function serve(config) {
    const engine = await createEngine({ databaseUrl: url, ...config })
    opened.push(engine)
    return engine.app.listen({ host: '127.0.0.1', port: 0 })
  }

  /** Connects the official client, and gives a function that calls a tool and parses its JSON. */
  async function connect(address, headers) {
    const client = new Client({ name: 'real-data', version: '1.0.0' })
    await client.connect(
      new StreamableHTTPClientTransport(new URL('/mcp', address), { requestInit: { headers } }),
    )
    opened.push(client)
    return async (tool, args = {}) =>
      JSON.parse((await client.callTool({ name: tool, arguments: args })).content[0].text)
  }

  await runSql(serverUrl, `CREATE DATABASE ${database} TEMPLATE template0 ENCODING 'UTF8'`)
  try {
    const psql = findProgram('psql')
    if (!psql) throw new Error('The samples are loaded with psql, which is not installed.')
    execFileSync(psql, ['-qX', '-v', 'ON_ERROR_STOP=1', '-o', join(scratch, 'load.log'), url], {
      input: scriptOf(folder),
    })
    for (const { view } of await sql('SELECT matviewname AS view FROM pg_matviews')) {
      await sql(`REFRESH MATERIALIZED VIEW "${view}"`)
    }
    await sql('ANALYZE')
    weave('introspect')
    const address = await serve({
      schemaDir: scratch,
      auth: { source: { 'sk-admin': { id: 'admin', roles: ['admin'] } } },
    })
    const call = await connect(address, { authorization: 'Bearer sk-admin' })
    await work({ name, scratch, sql, weave, serve, connect, call })
  } finally {
    for (const each of opened.reverse()) await each.close()
    await runSql(serverUrl, `DROP DATABASE ${database} WITH (FORCE)`)
    rmSync(scratch, { recursive: true, force: true })
  }
}
