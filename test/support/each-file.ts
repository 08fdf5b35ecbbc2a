// Vitest runs this before each test file. Files take turns in one process, so what one changes is put back here.
import { afterAll, vi } from 'vitest'
import { cleanUp } from './cleanup.ts'

const environment = { ...process.env }

afterAll(async () => {
  vi.useRealTimers()
  vi.restoreAllMocks()
  vi.unstubAllGlobals()
  vi.unstubAllEnvs()
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name]
  Object.assign(process.env, environment)
  await cleanUp()
})
