import { availableParallelism } from 'node:os'
import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'
import { NODE_FLAGS } from './test/support/node-flags.ts'

const source = (path: string) => fileURLToPath(new URL(`./src/${path}`, import.meta.url))

export default defineConfig({
  resolve: {
    alias: [
      { find: /^toolweave$/, replacement: source('index.ts') },
      { find: /^toolweave\/(agent|testing)$/, replacement: source('$1/index.ts') },
    ],
  },
  test: {
    include: ['src/**/*.test.ts', 'test/**/*.test.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // One more than the cores, since tests also wait: for timers, the disk and other processes.
    maxWorkers: Math.min(availableParallelism() + 1, 6),
    // Each worker loads the engine and compiles the embedded database once, for all of its files.
    isolate: false,
    globalSetup: ['test/support/whole-run.ts'],
    setupFiles: ['test/support/each-file.ts'],
    execArgv: NODE_FLAGS,
  },
})
