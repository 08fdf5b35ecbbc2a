import { createContext, Script } from 'node:vm'
import type { QuickJSHandle } from 'quickjs-emscripten-core'
import type { ScriptConfig } from '../../contract/config.ts'
import { isObject } from '../../util/json.ts'
import type { Report } from './guest.ts'
import { compileInterpreter, type Interpreter } from './interpreter.ts'

export interface HookSource {
  readonly file: string
  readonly code: string
}

/** One run of a module, with an interpreter to itself. A method that throws has ended the run. */
interface Guest {
  start(source: HookSource, message: string): Report
  reply(message: string): Report
  /** Hands the interpreter on. A guest that failed is just dropped, since it may have stopped anywhere. */
  release(): void
}

export interface Sandbox {
  openGuest(): Promise<Guest>
  close(): void
}

const MAX_IDLE_INTERPRETERS = 8

export async function createSandbox(script: ScriptConfig): Promise<Sandbox> {
  const createInterpreter = await compileInterpreter(script.memoryBytes)
  const idle: Interpreter[] = []
  return {
    async openGuest() {
      const interpreter = idle.pop() ?? (await createInterpreter())
      return createGuest(interpreter, script, () => {
        if (idle.length < MAX_IDLE_INTERPRETERS && interpreter.reset()) idle.push(interpreter)
      })
    },
    close() {
      idle.length = 0
    },
  }
}

function createGuest({ vm, driver }: Interpreter, script: ScriptConfig, release: () => void): Guest {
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
        const run = send('prepare', message)
        const module = vm.unwrapResult(vm.evalCode(code, file, { type: 'module' }))
        vm.unwrapResult(vm.callFunction(run, vm.undefined, module))
      }),
    reply: (message) => takeTurn(() => send('reply', message).dispose()),
    release,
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
