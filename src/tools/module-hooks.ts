import { EventEmitter } from 'node:events'
import { readFileSync } from 'node:fs'
import { type LoadHookSync, registerHooks, type ResolveHookSync } from 'node:module'
import { fileURLToPath } from 'node:url'

export const RELOAD_PARAMETER = 'weave-reload'

/** Tells `weave dev` of each project file that is imported or required, before the file is read. */
export const projectImports = new EventEmitter<{ file: [path: string] }>()

const ENGINE_FOLDER = new URL('..', import.meta.url).href
const SUPPLIED = /^(toolweave|zod)(\/|$)/
const MODULE_SYNTAX = /^\s*(import|export)(\s+\w|\s*[{*'"])/m

let installed: Promise<unknown> | undefined

/** Node runs TypeScript itself, but not enums, tsconfig paths or imports without an extension. tsx adds those. */
export async function installModuleHooks(): Promise<void> {
  // Whatever runs this package from its sources imports TypeScript already.
  if (import.meta.url.endsWith('.ts')) return
  await (installed ??= import('tsx/esm/api').then((tsx) => {
    // The later hook runs first, so ours gets the specifiers that tsx has completed.
    registerHooks({ resolve })
    tsx.register()
    registerHooks({ load: loadPackageAsItIs })
  }))
}

export function isProjectFile(url: string): boolean {
  return url.startsWith('file:') && !url.includes('/node_modules/') && !url.startsWith(ENGINE_FOLDER)
}

const resolve: ResolveHookSync = (specifier, context, next) => {
  const { parentURL } = context
  const isImport = context.conditions.includes('import')
  let resolved: ReturnType<ResolveHookSync>
  try {
    resolved = next(specifier, context)
  } catch (error) {
    if (!SUPPLIED.test(specifier) || !isImport) throw error
    // A new project works before its `npm install`, with the engine's own copies.
    return next(specifier, { ...context, parentURL: import.meta.url })
  }
  if (!isProjectFile(resolved.url)) return resolved
  projectImports.emit('file', fileURLToPath(resolved.url))
  if (!isImport) return resolved

  const url = new URL(resolved.url)
  const reload =
    url.searchParams.get(RELOAD_PARAMETER) ??
    (parentURL && new URL(parentURL).searchParams.get(RELOAD_PARAMETER))
  if (reload) url.searchParams.set(RELOAD_PARAMETER, reload)
  return { ...resolved, url: url.href, ...(isEsModule(url) && { format: 'module' }) }
}

/** Whatever package.json says, as that is what the file becomes in `weave build`. */
export function isEsModule(url: URL): boolean {
  return (
    url.pathname.endsWith('.ts') ||
    (url.pathname.endsWith('.js') && MODULE_SYNTAX.test(readFileSync(url, 'utf8')))
  )
}

/** tsx would rewrite each package that has an `import()`, which takes a quarter of a second for PGlite alone. */
const loadPackageAsItIs: LoadHookSync = (url, context, next) =>
  context.format === 'module' && /^file:.*\.m?js$/.test(url) && !isProjectFile(url)
    ? { format: 'module', source: readFileSync(new URL(url)), shortCircuit: true }
    : next(url, context)
