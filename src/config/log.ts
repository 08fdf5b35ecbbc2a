import { createRequire } from 'node:module'
import type { LogLevel } from '../contract/config.ts'
import type { Log } from '../contract/log.ts'

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const

/** JSON lines on standard error, since standard output may carry MCP. A host's own logger is used as it is. */
export function createLog(setting: LogLevel | Log): Log {
  if (typeof setting !== 'string') return setting
  let logger: Log | undefined
  const writer = (level: keyof Log): Log[keyof Log] =>
    LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(setting)
      ? () => {}
      : (fields, message) => (logger ??= startPino(setting))[level](fields, message)
  return { debug: writer('debug'), info: writer('info'), warn: writer('warn'), error: writer('error') }
}

// Loaded at the first line, as a healthy server may never write one.
function startPino(level: LogLevel): Log {
  const pino = createRequire(import.meta.url)('pino') as typeof import('pino')
  const serializers = { err: pino.stdSerializers.err, error: pino.stdSerializers.err }
  return pino({ level, serializers }, pino.destination({ dest: 2, sync: true }))
}
