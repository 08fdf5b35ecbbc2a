import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'dotenv'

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

/** A text file as people save it: Windows PowerShell writes UTF-16. An `optional` one may be missing. */
export function readUserFile(
  file: string,
  { optional = false } = {},
): { text: string; encoding: BufferEncoding } {
  const bytes = optional && !existsSync(file) ? Buffer.of() : readFileSync(file)
  const encoding = bytes[0] === 0xff ? 'utf16le' : 'utf8'
  return { text: bytes.toString(encoding).replace(/^\uFEFF/, ''), encoding }
}

export function readEnvFile(root: string): NodeJS.Dict<string> {
  return parse(readUserFile(join(root, '.env'), { optional: true }).text)
}

let setFromFile: readonly string[] = []

/** The real environment wins over the file. Loading again replaces what the file set before. */
export function loadEnvFile(root: string): void {
  const variables = readEnvFile(root)
  for (const name of setFromFile) delete process.env[name]
  const entries = Object.entries(variables).filter(([name]) => process.env[name] === undefined)
  Object.assign(process.env, Object.fromEntries(entries))
  setFromFile = entries.map(([name]) => name)
}
