import { randomUUID } from 'node:crypto'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { createEngine } from 'toolweave'
import { retailConfig } from './config.mjs'
import { compareChanges, watchTables } from './replay/checks.mjs'
import { createShopDatabase } from './replay/database.mjs'
import { readShop, readTasks } from './replay/input.mjs'

/** The shop's own ways of saying no. Any other error is a fault, even where a refusal was expected. */
const REFUSALS = ['tool.refused', 'tool.invalidArguments', 'data.notFound']

const keys = { agentKey: `sk-${randomUUID()}`, managerKey: `sk-${randomUUID()}` }

try {
  const [dataDir, tasksFile, ...extra] = process.argv.slice(2)
  if (!tasksFile || extra.length > 0)
    throw new Error('Usage: node examples/retail/replay.mjs DATA_DIR TASKS_FILE')
  await replay(readShop(dataDir), readTasks(tasksFile))
} catch (error) {
  console.error(error.message || error.code)
  process.exitCode = 1
}

async function replay(shop, tasks) {
  const database = await createShopDatabase(process.env.DATABASE_URL, shop)
  let engine
  let failed = 0
  try {
    engine = await createEngine(retailConfig({ databaseUrl: database.url, ...keys }))
    const url = new URL('/mcp', await engine.app.listen({ host: '127.0.0.1', port: 0 }))
    const { dataAccess } = engine
    const store = { url, shop, dataAccess, listChanged: await watchTables(dataAccess) }
    console.log(`Replaying ${tasks.length} tasks on ${database.label}.`)
    for (const task of tasks) {
      const faults = await replayTask(task, store).catch((error) => [error.message])
      console.log(`task ${task.task}: ${faults.length > 0 ? `FAILED\n  ${faults.join('\n  ')}` : 'ok'}`)
      if (faults.length > 0) failed++
    }
  } finally {
    await engine?.close()
    await database.remove()
  }
  console.log(`${tasks.length - failed} passed, ${failed} failed`)
  if (failed > 0) process.exitCode = 1
}

async function replayTask({ user_id, calls, changed }, { url, shop, dataAccess, listChanged }) {
  const faults = []
  const runId = randomUUID()

  const asCustomer = { 'X-Weavekit-On-Behalf-Of': user_id, 'X-Run-Id': runId }
  const errors = await callTools(url, keys.agentKey, asCustomer, calls)
  for (const [index, { tool, ok }] of calls.entries()) {
    const error = errors[index]
    if (ok ? !error : REFUSALS.includes(error?.code)) continue
    faults.push(`${tool}: expected ${ok ? 'success' : 'a refusal'}, got ${describe(error)}`)
  }

  const owners = await listChanged()
  faults.push(...(await compareChanges(dataAccess, shop, owners, changed)))

  const [undoError] = await callTools(url, keys.managerKey, {}, [
    { tool: 'undo_changes', args: { run_id: runId } },
  ])
  // A run that changed nothing has nothing to undo.
  if (undoError && owners.length > 0) faults.push(`undo_changes: ${describe(undoError)}`)
  const left = await listChanged()
  if (left.length > 0) faults.push(`after the undo, these rows differ from the original: ${left.join(', ')}`)
  return faults
}

/** Makes calls in turn over MCP, and gives each one's error, if any. */
async function callTools(url, key, headers, calls) {
  const client = new Client({ name: 'retail-replay', version: '1.0.0' })
  const requestInit = { headers: { Authorization: `Bearer ${key}`, ...headers } }
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit }))
  const errors = []
  for (const { tool, args } of calls) {
    const answer = client.callTool({ name: tool, arguments: args })
    errors.push(await answer.then(errorOf, ({ code, message }) => ({ code, message })))
  }
  await client.close()
  return errors
}

function errorOf({ isError, content }) {
  return isError ? JSON.parse(content[0].text).error : undefined
}

function describe(error) {
  return error ? `${error.code} (${error.message})` : 'success'
}
