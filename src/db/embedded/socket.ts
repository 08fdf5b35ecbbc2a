import { Duplex } from 'node:stream'
import type { PGlite } from '@electric-sql/pglite'

/** A socket-like stream over PGlite, so that pg drives both kinds of database. */
export class EmbeddedSocket extends Duplex {
  readonly #server: PGlite

  constructor(server: PGlite) {
    super()
    this.#server = server
  }

  connect(): void {
    process.nextTick(() => this.emit('connect'))
  }

  setNoDelay(): void {}
  ref(): void {}
  unref(): void {}
  override _read(): void {}

  /**
   * Each write holds whole messages. It yields to the event loop first, which a loop of queries would otherwise
   * starve.
   */
  override _write(messages: Buffer, _encoding: string, done: (error?: Error) => void): void {
    setImmediate(() => {
      if (this.destroyed) return done()
      const reply: Buffer[] = []
      const onRawData = (bytes: Uint8Array) => reply.push(Buffer.from(bytes))
      this.#server.execProtocolRawStream(messages, { onRawData, syncToFs: false }).then(() => {
        done()
        if (reply.length > 0) this.push(Buffer.concat(reply))
      }, done)
    })
  }

  override _final(done: () => void): void {
    done()
    this.destroy()
  }
}
