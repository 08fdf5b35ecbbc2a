import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseEnv } from 'node:util'

const CONFIG_NAMES = ['ts', 'mts', 'js', 'mjs', 'cjs'].map((extension) => `weavekit.config.${extension}`)

export function findConfigFile(root: string): string | undefined {
  return CONFIG_NAMES.map((name) => join(root, name)).find((file) => existsSync(file))
}

/** Creates .weave/, which holds data and a token: closed to other users, and ignored by git. */
export function stateFolder(root: string): string {
  const folder = join(root, '.weave')
  if (mkdirSync(folder, { recursive: true, mode: 0o700 })) writeFileSync(join(folder, '.gitignore'), '*\n')
  return folder
}

let setFromFile: readonly string[] = []

/** The real environment wins over the file. Loading again replaces what the file set before. */
export function loadEnvFile(root: string): void {
  for (const name of setFromFile) delete process.env[name]
  const file = join(root, '.env')
  const text = existsSync(file) ? readFileSync(file, 'utf8').replace(/^\uFEFF/, '') : ''
  const entries = Object.entries(parseEnv(text)).filter(([name]) => process.env[name] === undefined)
  Object.assign(process.env, Object.fromEntries(entries))
  setFromFile = entries.map(([name]) => name)
}
