import type { EventEmitter } from 'node:events'
import type { Duplex } from 'node:stream'
import pg from 'pg'

const CANCEL_TIMEOUT_MS = 5_000

/** pg stores the server's BackendKeyData in these fields, but leaves them out of its types, so pg is pinned exactly. */
export interface KeyedClient extends pg.Client {
  readonly processID: number
  readonly secretKey: number
  readonly sslNegotiation: string
}

interface CancelConnection extends EventEmitter {
  readonly stream: Duplex
  connect(portOrPath: number | string, host?: string): void
  requestSsl(): void
  cancel(processID: number, secretKey: number): void
}

/**
 * Sends a cancel request on a separate socket. Resolves to true when the server closes that socket, which it does
 * after signalling the backend. From then on, the request cannot cancel a later statement.
 */
export function requestCancel(client: KeyedClient): Promise<boolean> {
  const { host, port, ssl, sslNegotiation } = client
  const options = { ssl, sslNegotiation }
  const wire = new pg.Connection(options as pg.ConnectionConfig) as unknown as CancelConnection
  return new Promise((resolve) => {
    let sent = false
    const send = () => {
      sent = true
      wire.cancel(client.processID, client.secretKey)
    }
    const finish = (delivered: boolean) => {
      clearTimeout(timer)
      wire.stream.destroy()
      resolve(delivered)
    }
    const timer = setTimeout(finish, CANCEL_TIMEOUT_MS, false)
    wire.on('connect', () => {
      if (!ssl) send()
      else if (sslNegotiation !== 'direct') wire.requestSsl()
    })
    wire.on('sslconnect', send)
    wire.on('error', () => finish(false))
    wire.on('end', () => finish(sent))
    if (host.startsWith('/')) wire.connect(`${host}/.s.PGSQL.${port}`)
    else wire.connect(port, host)
  })
}
