// `npm start`: runs the help desk on the embedded database. Arguments go to `weave dev`.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { parse } from 'dotenv'
import { addSampleRows, generateKeys, startServer } from './launch.mjs'

const envFile = new URL('.env', import.meta.url)
const seededMark = new URL('.weave/seeded', import.meta.url)

if (!existsSync(envFile)) {
  const lines = Object.entries(generateKeys()).map(([name, key]) => `${name}=${key}\n`)
  writeFileSync(envFile, lines.join(''), { mode: 0o600 })
}
// A DATABASE_URL that was set for other work must not be given the sample rows.
const env = { ...process.env, ...parse(readFileSync(envFile, 'utf8')), DATABASE_URL: '' }

if (!existsSync(seededMark)) {
  console.log('Creating the help desk database...')
  addSampleRows(env)
  writeFileSync(seededMark, '')
}

const { server, ready } = startServer({ env, args: process.argv.slice(2), onLine: console.log })
server.on('exit', (code) => (process.exitCode = code ?? 1))
const url = await ready
if (url) {
  console.log(`
Agent key    ${env.WEAVE_AGENT_KEY}  (Alice, in support)
Manager key  ${env.WEAVE_MANAGER_KEY}  (Maria, who approves and undoes)

Connect an MCP host, such as Claude Code:
  claude mcp add --transport http helpdesk ${url}/mcp --header "Authorization: Bearer ${env.WEAVE_AGENT_KEY}"

Then ask it to refund $250 of order O-1001, and approve that in the console.`)
}
