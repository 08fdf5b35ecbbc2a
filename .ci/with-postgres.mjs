// Runs a command with TEST_DATABASE_URL naming a throwaway PostgreSQL on a free loopback port.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { runSql, startPostgres } from '../test/support/servers.mjs'

const [command, ...args] = process.argv.slice(2)
// Tests of durability start servers of their own.
const server = await startPostgres({ settings: { fsync: 'off', max_connections: 300 } })
try {
  const [{ server_version: version }] = await runSql(server.url, 'SHOW server_version')
  console.log(`PostgreSQL ${version}, Node ${process.versions.node}`)
  const child = spawn(command, args, {
    stdio: 'inherit',
    env: { ...process.env, TEST_DATABASE_URL: server.url },
  })
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => child.kill(signal))
  const [code] = await once(child, 'exit')
  process.exitCode = code ?? 1
} finally {
  await server.stop()
}
