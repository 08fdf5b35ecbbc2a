import { Duplex } from 'node:stream'
import type { PGlite } from '@electric-sql/pglite'

/** Stands where pg expects a socket, so that both databases go through one driver. */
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

  /** Each write is whole messages. A turn passes first, or a loop of queries would starve the event loop. */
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
