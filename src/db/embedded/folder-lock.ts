import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { EngineError } from '../../contract/errors.ts'

const LOCK_FILE = /^weave-(\d+)-(\d+)\.lock$/

/**
 * The process's start time, which distinguishes it from an earlier process with the same id, as in a restarted
 * container. It is '0' where the time is unavailable, and undefined if the process is dead.
 */
function startTimeOf(pid: number): string | undefined {
  try {
    if (process.platform !== 'linux') {
      process.kill(pid, 0)
      return '0'
    }
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8')
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    return fields[0] === 'Z' ? undefined : fields[19]
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM' ? '0' : undefined
  }
}

function inUse(folder: string, pid: number): EngineError {
  const holder = pid === process.pid ? 'another engine in this process' : `process ${pid}`
  return new EngineError('engine.unavailable', {
    message: `The embedded database in ${folder} is in use by ${holder}. Only one may open it: stop that one, or use PostgreSQL.`,
    details: { lockedBy: pid },
  })
}

/**
 * PGlite does not lock its folder, and a second process silently loses rows. Each process writes its own lock file
 * and then looks for others, so two can never both succeed. Returns a function that releases the lock.
 */
export function lockFolder(folder: string): () => void {
  const own = `weave-${process.pid}-${startTimeOf(process.pid) ?? 0}.lock`
  if (existsSync(join(folder, own))) throw inUse(folder, process.pid)
  writeFileSync(join(folder, own), '', { flag: 'wx' })
  const release = () => rmSync(join(folder, own), { force: true })

  for (const name of readdirSync(folder)) {
    const [, pid, startTime] = LOCK_FILE.exec(name) ?? []
    if (!pid || name === own) continue
    if (startTimeOf(Number(pid)) === startTime) {
      release()
      throw inUse(folder, Number(pid))
    }
    rmSync(join(folder, name), { force: true })
  }
  return release
}
