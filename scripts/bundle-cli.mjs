// Replaces the compiled `weave` command by a bundle, which starts sooner than its few hundred modules would.
import { chmodSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { compile } from '../dist/cli/build/compile.js'
import { writeFile } from '../dist/cli/build/write-files.js'

const root = fileURLToPath(new URL('..', import.meta.url))
const main = join(root, 'dist/cli/main.js')

if (!readFileSync(main, 'utf8').includes('./chunks/')) {
  const { outputs } = await compile(root, [{ in: main, out: 'dist/cli/main' }], 'dist/cli/chunks')
  // Chunks are named by their content, so those of earlier builds would pile up.
  rmSync(join(root, 'dist/cli/chunks'), { recursive: true, force: true })
  for (const [path, text] of outputs) writeFile(path, text)
  chmodSync(main, 0o755)
}
