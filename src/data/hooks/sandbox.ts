import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { createContext, Script } from 'node:vm'
import releaseVariant from '@jitl/quickjs-wasmfile-release-sync'
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSHandle,
  type QuickJSSyncVariant,
  type QuickJSWASMModule,
  Scope,
} from 'quickjs-emscripten-core'
import type { ScriptConfig } from '../../contract/config.ts'
import { isObject } from '../../contract/json.ts'
import { GUEST_SOURCE, type Report } from './guest.ts'

export interface HookSource {
  readonly file: string
  readonly code: string
}

/** One run of a module, in a QuickJS runtime of its own. A method that throws has ended the run. */
export interface Guest {
  start(source: HookSource, message: string): Report
  reply(message: string): Report
  /** Hands the WebAssembly instance on. A guest that failed is just dropped, since its state is unknown. */
  release(): void
}

export interface Sandbox {
  openGuest(): Promise<Guest>
  close(): void
}

// The types of Node 20 have no WebAssembly, and those of the DOM do not belong in a server.
declare const WebAssembly: {
  compile(bytes: Uint8Array): Promise<object>
  Memory: new (pages: { initial: number; maximum: number }) => { readonly buffer: ArrayBuffer }
}

const PAGE_BYTES = 65_536
/** What this build of QuickJS asks for at its start. */
const INITIAL_PAGES = 256
const STACK_BYTES = 256 * 1024
const MAX_IDLE_INSTANCES = 8

/** Each running hook has a WebAssembly instance to itself, so its memory limit and its crash are its own. */
export async function createSandbox(script: ScriptConfig): Promise<Sandbox> {
  const wasmPath = createRequire(import.meta.url).resolve('@jitl/quickjs-wasmfile-release-sync/wasm')
  const wasmModule = await WebAssembly.compile(await readFile(wasmPath))
  const maximum = Math.floor(script.memoryBytes / PAGE_BYTES)
  const idle: QuickJSWASMModule[] = []

  function createInstance(): Promise<QuickJSWASMModule> {
    // QuickJS's own memory limit misses typed arrays.
    const wasmMemory = new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum })
    // The package's types describe its CommonJS build, where the default export is wrapped once more.
    const variant = releaseVariant as unknown as QuickJSSyncVariant
    return newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmModule, wasmMemory }))
  }

  return {
    async openGuest() {
      const instance = idle.pop() ?? (await createInstance())
      return createGuest(instance, script, () => {
        if (idle.length < MAX_IDLE_INSTANCES) idle.push(instance)
      })
    },
    close() {
      idle.length = 0
    },
  }
}

function createGuest(instance: QuickJSWASMModule, script: ScriptConfig, reuse: () => void): Guest {
  const scope = new Scope()
  const vm = scope.manage(instance.newContext())
  vm.runtime.setMaxStackSize(STACK_BYTES)
  const driver = scope.manage(vm.unwrapResult(vm.evalCode(GUEST_SOURCE, 'toolweave')))
  let remainingMs = script.timeoutMs

  function send(method: string, message: string): QuickJSHandle {
    // The text is copied twice on its way in, and the library does not check its allocation.
    if (Buffer.byteLength(message) > script.memoryBytes / 4) {
      throw new Error('The values given to the hook are too large for subsystems.script.memoryBytes.')
    }
    return vm.newString(message).consume((text) => vm.unwrapResult(vm.callMethod(driver, method, [text])))
  }

  function takeTurn(deliver: () => void): Report {
    const startedAt = performance.now()
    const report = runWithin(remainingMs, () => {
      deliver()
      vm.unwrapResult(vm.runtime.executePendingJobs())
      return vm.unwrapResult(vm.callMethod(driver, 'report')).consume((text) => vm.getString(text))
    })
    remainingMs -= performance.now() - startedAt
    if (report === undefined)
      throw new Error(`It ran past subsystems.script.timeoutMs (${script.timeoutMs} ms).`)
    return JSON.parse(report) as Report
  }

  return {
    start: ({ file, code }, message) =>
      takeTurn(() => {
        const run = scope.manage(send('prepare', message))
        const module = scope.manage(vm.unwrapResult(vm.evalCode(code, file, { type: 'module' })))
        vm.unwrapResult(vm.callFunction(run, vm.undefined, module)).dispose()
      }),
    reply: (message) => takeTurn(() => send('reply', message).dispose()),
    release() {
      // Memory that has grown never shrinks.
      if (instance.getWasmMemory().buffer.byteLength > INITIAL_PAGES * PAGE_BYTES) return
      scope.dispose()
      reuse()
    },
  }
}

const watched: { work?: () => string } = createContext({})
const callWork = new Script('work()')

/**
 * Gives `undefined` when time runs out. QuickJS's own interrupt is not polled inside built-ins, where one
 * `indexOf` can last for days. V8's watchdog stops WebAssembly anywhere; `node:vm` is used for that alone.
 */
function runWithin(timeoutMs: number, work: () => string): string | undefined {
  if (timeoutMs <= 0) return undefined
  watched.work = work
  try {
    return callWork.runInContext(watched, { timeout: Math.ceil(timeoutMs) }) as string
  } catch (error) {
    if (isObject(error) && error.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return undefined
    throw error
  } finally {
    watched.work = undefined
  }
}
