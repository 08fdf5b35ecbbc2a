type Write = (fields: object, message: string) => void

/** The part of pino that the engine uses. */
export interface Log {
  readonly debug: Write
  readonly info: Write
  readonly warn: Write
  readonly error: Write
}
