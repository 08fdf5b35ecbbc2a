// One engine, as a process that can be killed.
import { createEngine } from '../../dist/index.js'
import { bankConfig, TOOLS } from './bank.mjs'
import { GUARDS } from './guards.mjs'

const { port, without, ...addresses } = JSON.parse(process.argv[2])
await GUARDS[without]?.patchEngine?.()
const engine = await createEngine(bankConfig(addresses))
engine.tools.registerAdditionalTools(TOOLS)
await engine.app.listen({ host: '127.0.0.1', port })
process.once('SIGTERM', () => void engine.close())
