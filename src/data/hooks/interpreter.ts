import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import releaseVariant from '@jitl/quickjs-wasmfile-release-sync'
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSHandle,
  type QuickJSSyncVariant,
} from 'quickjs-emscripten-core'
import { GUEST_SOURCE } from './guest.ts'

/** QuickJS in a WebAssembly instance of its own, so that its memory limit and its crash are its own too. */
export interface Interpreter {
  readonly vm: QuickJSContext
  /** What `GUEST_SOURCE` gave. */
  readonly driver: QuickJSHandle
  /**
   * Puts the memory back as it was before any hook ran, which frees every handle made since, and costs far less
   * than a new runtime. Gives false if the interpreter should be dropped instead.
   */
  reset(): boolean
}

// Node's types have no WebAssembly, and those of the DOM do not belong in a server.
declare const WebAssembly: {
  compile(bytes: Uint8Array): Promise<object>
  Memory: new (pages: { initial: number; maximum: number }) => { readonly buffer: ArrayBuffer }
}

const PAGE_BYTES = 65_536
/** What this build of QuickJS asks for at its start. */
const INITIAL_PAGES = 256
const STACK_BYTES = 256 * 1024

/** Compiles QuickJS once, and gives a function that makes interpreters. */
export async function compileInterpreter(memoryBytes: number): Promise<() => Promise<Interpreter>> {
  const wasmPath = createRequire(import.meta.url).resolve('@jitl/quickjs-wasmfile-release-sync/wasm')
  const wasmModule = await WebAssembly.compile(await readFile(wasmPath))
  // The package's types describe its CommonJS build, where the default export is wrapped once more.
  const variant = releaseVariant as unknown as QuickJSSyncVariant
  let livePages: number[] | undefined

  return async () => {
    // QuickJS's own memory limit misses typed arrays.
    const maximum = Math.floor(memoryBytes / PAGE_BYTES)
    const wasmMemory = new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum })
    const quickJs = await newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmModule, wasmMemory }))
    const vm = quickJs.newContext()
    vm.runtime.setMaxStackSize(STACK_BYTES)
    const driver = vm.unwrapResult(vm.evalCode(GUEST_SOURCE, 'toolweave'))

    const memory = new Uint8Array(wasmMemory.buffer)
    livePages ??= findLivePages(memory)
    const saved = livePages.map((page) => [page * PAGE_BYTES, pageOf(memory, page).slice()] as const)
    return {
      vm,
      driver,
      reset() {
        // Memory that has grown never shrinks.
        if (wasmMemory.buffer !== memory.buffer) return false
        for (const [offset, bytes] of saved) memory.set(bytes, offset)
        return true
      },
    }
  }
}

/**
 * The static data and the young heap: the few pages that hold anything, and their neighbours, since live data
 * may begin or end in zeros. The rest is idle stack and unallocated heap, whose content nothing relies on.
 */
function findLivePages(memory: Uint8Array): number[] {
  const blank = Buffer.alloc(PAGE_BYTES)
  const pages = Array.from({ length: INITIAL_PAGES }, (_, page) => page)
  const used = pages.map((page) => !blank.equals(pageOf(memory, page)))
  return pages.filter((page) => used[page - 1] || used[page] || used[page + 1])
}

function pageOf(memory: Uint8Array, page: number): Uint8Array {
  return memory.subarray(page * PAGE_BYTES, (page + 1) * PAGE_BYTES)
}
