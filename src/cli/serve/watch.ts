import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { projectImports } from '../../tools/module-hooks.ts'
import { findConfigFile } from '../../config/project-files.ts'

const MODULE_OR_JSON = /\.([cm]?[jt]s|json)$/
const NOT_SOURCE = /^\.|^(node_modules|dist)$|\.(d|test|spec)\.[cm]?[jt]s$/
const MISSING = 'missing'

export interface Watcher {
  /** Watches the code and JSON files in these folders, at any depth. Call it before the files are read. */
  addFolders(folders: readonly string[]): void
  /** The files that were changed, added or removed since the last call. */
  changes(): string[]
}

/**
 * Watches the config, `.env`, the added folders and every file that the project imports. It polls sizes and
 * modification times, which works on every system, on mounted folders, and with editors that save by renaming.
 */
export function watchProject(root: string): Watcher {
  const folders = new Set<string>()
  const versions = new Map<string, string>()
  const follow = (file: string) => versions.has(file) || versions.set(file, versionOf(file))
  const listed = () =>
    [join(root, '.env'), findConfigFile(root) ?? [], [...folders].flatMap(sourcesIn)].flat()
  listed().forEach(follow)
  projectImports.on('file', follow)

  return {
    addFolders(more) {
      for (const folder of more.filter((name) => !folders.has(name))) {
        folders.add(folder)
        sourcesIn(folder).forEach(follow)
      }
    },
    changes() {
      return [...new Set([...versions.keys(), ...listed()])].filter((file) => {
        const [before, now] = [versions.get(file) ?? MISSING, versionOf(file)]
        versions.set(file, now)
        return before !== now
      })
    },
  }
}

function sourcesIn(folder: string): string[] {
  try {
    return readdirSync(folder)
      .filter((name) => !NOT_SOURCE.test(name))
      .map((name) => join(folder, name))
      .flatMap((path) => (MODULE_OR_JSON.test(path) ? path : sourcesIn(path)))
  } catch {
    // Some other kind of file, or a folder that is not there yet.
    return []
  }
}

function versionOf(file: string): string {
  try {
    const stats = statSync(file, { throwIfNoEntry: false })
    return stats ? `${stats.size} ${stats.ctimeMs}` : MISSING
  } catch {
    // This counts as a change, and the reload then reports what is wrong with the file.
    return 'unreadable'
  }
}
