// Replaces the compiled `weave` command by a bundle, which starts sooner than its few hundred modules would.
import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { compile } from '../dist/cli/compile.js'
import { writeFile } from '../dist/cli/write-files.js'

const root = fileURLToPath(new URL('..', import.meta.url))
const { outputs } = await compile(root, [{ in: 'dist/cli/main.js', out: 'dist/cli/main' }], 'dist/cli/chunks')
for (const [path, text] of outputs) writeFile(path, text)
chmodSync(join(root, 'dist/cli/main.js'), 0o755)
