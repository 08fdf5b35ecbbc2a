import { readdir, readFile } from 'node:fs/promises'
import { extname } from 'node:path'
import { gzipSync } from 'node:zlib'
import type { FastifyInstance, FastifyReply } from 'fastify'
import { EngineError } from '../../contract/errors.ts'

/** This path resolves to the same folder from src/ and from dist/. */
const BUILT = new URL('../../../dist/console/', import.meta.url)

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
}

const SECURITY_HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
}

type Files = ReadonlyMap<string, { readonly plain: Buffer; readonly gzipped: Buffer }>

/** Serves the built console from memory, so that no path from a request ever reaches the file system. */
export function registerConsoleFiles(app: FastifyInstance): void {
  let files: Files | undefined

  async function send(reply: FastifyReply, name: string, cacheControl: string): Promise<FastifyReply> {
    files ??= await readBuiltFiles()
    const file = files.get(name)
    if (!file) throw new EngineError('request.notFound', { message: 'The console has no such file.' })
    reply.headers({ ...SECURITY_HEADERS, 'cache-control': cacheControl, vary: 'accept-encoding' })
    reply.type(TYPES[extname(name)] ?? 'application/octet-stream')
    if (!reply.request.headers['accept-encoding']?.includes('gzip')) return reply.send(file.plain)
    return reply.header('content-encoding', 'gzip').send(file.gzipped)
  }

  for (const url of ['/console', '/console/'])
    app.get(url, (_request, reply) => send(reply, 'index.html', 'no-cache'))
  // Asset names carry a hash of their content.
  app.get<{ Params: { name: string } }>('/console/assets/:name', (request, reply) =>
    send(reply, `assets/${request.params.name}`, 'public, max-age=31536000, immutable'),
  )
}

async function readBuiltFiles(): Promise<Files> {
  const assets = await readdir(new URL('assets', BUILT)).catch((cause: unknown) => {
    const hint = 'Run "npm run build" in the toolweave checkout.'
    throw new EngineError('request.notFound', { message: 'The console has not been built.', hint, cause })
  })
  const read = async (name: string) => {
    const plain = await readFile(new URL(name, BUILT))
    return [name, { plain, gzipped: gzipSync(plain) }] as const
  }
  return new Map(await Promise.all(['index.html', ...assets.map((name) => `assets/${name}`)].map(read)))
}
