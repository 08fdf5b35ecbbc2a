import type { ResolveHook } from 'node:module'
import { fileURLToPath } from 'node:url'
import { BroadcastChannel } from 'node:worker_threads'

// This file runs on Node's loader thread, in front of tsx. The main thread imports only these names.
export const RELOAD_PARAMETER = 'weave-reload'
export const IMPORTS_CHANNEL = 'toolweave.imports'

const ENGINE_FOLDER = new URL('..', import.meta.url).href
const SUPPLIED = /^(toolweave|zod)(\/|$)/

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
  // TypeScript is an ES module whatever package.json says, as it is once `weave build` has compiled it.
  return { ...resolved, url: url.href, ...(url.pathname.endsWith('.ts') && { format: 'module' }) }
}
