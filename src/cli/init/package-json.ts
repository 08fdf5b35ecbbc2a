import { CommandError } from '../command-error.ts'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { readUserFile } from '../../config/project-files.ts'
import { messageOf } from '../../contract/errors.ts'
import { fromTemplate, writeFile } from '../build/write-files.ts'
import { writeTarball } from './tarball.ts'

type Section = Readonly<Record<string, string>>

interface PackageJson {
  readonly scripts?: Section
  readonly dependencies?: Section
  readonly devDependencies?: Section
}

export interface PackageSetup {
  readonly action: 'created' | 'updated' | 'kept'
  /** The tarball of toolweave in the project. There is none if toolweave came from a registry. */
  readonly tarball: string | undefined
  /** The command that installs what the project needs. */
  readonly install: string
}

/** A version or range has no colon. npm records every other source with a protocol: `file:`, `git+ssh:`, `github:`. */
const isFromRegistry = (spec: string) => !spec.includes(':')

/**
 * Gives a new project its scripts and dependencies. Unless toolweave came from a registry, the project depends on a
 * tarball in its own folder: npm would run our build script in a linked folder, and a Docker build could not reach it.
 */
export function setUpPackage(root: string, name: string): PackageSetup {
  const file = join(root, 'package.json')
  const existing = existsSync(file) ? readPackageJson(file) : undefined
  const installed = { ...existing?.devDependencies, ...existing?.dependencies }
  const { toolweave: spec, zod, ...others } = installed
  const tarball = spec !== undefined && isFromRegistry(spec) ? undefined : writeTarball(root)

  // `npm install toolweave` in a new folder leaves a package.json to complete. Any other belongs to an application.
  if (existing && (spec === undefined || Object.keys(others).length > 0)) {
    const missing = [tarball && `./${tarball}`, !zod && 'zod'].filter(Boolean)
    return { action: 'kept', tarball, install: ['npm install', ...missing].join(' ') }
  }

  const template = JSON.parse(fromTemplate('project/package.json', { __PROJECT__: name })) as PackageJson
  const ownScripts = Object.entries(existing?.scripts ?? {}).filter(
    // The placeholder that `npm init` writes, which always fails.
    ([, script]) => !script.includes('Error: no test specified'),
  )
  const merged = {
    ...template,
    ...existing,
    scripts: { ...template.scripts, ...Object.fromEntries(ownScripts) },
    dependencies: { toolweave: tarball ? `file:${tarball}` : spec, zod: zod ?? template.dependencies?.zod },
    devDependencies: template.devDependencies,
  }
  writeFile(file, `${JSON.stringify(merged, null, 2)}\n`)
  return { action: existing ? 'updated' : 'created', tarball, install: 'npm install' }
}

function readPackageJson(file: string): PackageJson {
  try {
    return JSON.parse(readUserFile(file).text) as PackageJson
  } catch (error) {
    throw new CommandError(
      `${file} cannot be read: ${messageOf(error)}`,
      'Correct it, and run `weave init` again.',
    )
  }
}
