import { existsSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs'
import { join, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { gzipSync } from 'node:zlib'
import { createTar } from 'nanotar'

const INSTALLATION = fileURLToPath(new URL('../../..', import.meta.url))
/** npm packs these even though `files` does not list them. */
const ALWAYS_PACKED = ['package.json', 'README.md', 'LICENSE']

/**
 * Packs the running copy of toolweave into the project, unless the tarball is already there, and returns its name.
 * `npm pack` is not used because it can run our `prepare` script, which an installed copy has no sources for.
 */
export function writeTarball(root: string): string {
  const manifest = readFileSync(join(INSTALLATION, 'package.json'), 'utf8')
  const { version, files } = JSON.parse(manifest) as { version: string; files: string[] }
  const name = `toolweave-${version}.tgz`
  const tarball = join(root, name)
  if (existsSync(tarball)) return name

  const entries = [...ALWAYS_PACKED, ...files].flatMap(listFiles).map((path) => ({
    name: `package/${path.replaceAll(sep, '/')}`,
    data: readFileSync(join(INSTALLATION, path)),
  }))
  // Renamed into place, so that an interrupted run leaves no half-written tarball for the next run to keep.
  writeFileSync(`${tarball}.partial`, gzipSync(createTar(entries, { attrs: { mode: '644', mtime: 0 } })))
  renameSync(`${tarball}.partial`, tarball)
  return name
}

function listFiles(path: string): string[] {
  const absolute = join(INSTALLATION, path)
  if (!statSync(absolute).isDirectory()) return [path]
  return readdirSync(absolute).flatMap((name) => listFiles(join(path, name)))
}
