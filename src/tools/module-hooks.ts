import { readFileSync } from 'node:fs'
import type { ResolveHook } from 'node:module'
import { fileURLToPath } from 'node:url'
import { BroadcastChannel } from 'node:worker_threads'

// This file runs on Node's loader thread, between tsx and Node's own resolver. The main thread imports only these names.
export const RELOAD_PARAMETER = 'weave-reload'
export const IMPORTS_CHANNEL = 'toolweave.imports'

const ENGINE_FOLDER = new URL('..', import.meta.url).href
const SUPPLIED = /^(toolweave|zod)(\/|$)/
const MODULE_SYNTAX = /^\s*(import|export)(\s+\w|\s*[{*'"])/m

export function isProjectFile(url: string): boolean {
  return url.startsWith('file:') && !url.includes('/node_modules/') && !url.startsWith(ENGINE_FOLDER)
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  const { parentURL } = context
  let resolved: Awaited<ReturnType<ResolveHook>>
  try {
    resolved = await next(specifier, context)
  } catch (error) {
    if (!SUPPLIED.test(specifier)) throw error
    // A new project works before its `npm install`, with the engine's own copies.
    return next(specifier, { ...context, parentURL: import.meta.url })
  }
  if (!isProjectFile(resolved.url)) return resolved

  const url = new URL(resolved.url)
  const reload =
    url.searchParams.get(RELOAD_PARAMETER) ??
    (parentURL && new URL(parentURL).searchParams.get(RELOAD_PARAMETER))
  if (reload) {
    url.searchParams.set(RELOAD_PARAMETER, reload)
    const channel = new BroadcastChannel(IMPORTS_CHANNEL)
    channel.postMessage(fileURLToPath(url))
    channel.close()
  }
  return { ...resolved, url: url.href, ...(isEsModule(url) && { format: 'module' }) }
}

/** Whatever package.json says, as that is what the file becomes in `weave build`. */
function isEsModule(url: URL): boolean {
  return (
    url.pathname.endsWith('.ts') ||
    (url.pathname.endsWith('.js') && MODULE_SYNTAX.test(readFileSync(url, 'utf8')))
  )
}
