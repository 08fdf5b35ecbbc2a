// Replaces the compiled util/zod.js by a bundle of only what it exports, which loads in 5 ms instead of 70.
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'

const file = fileURLToPath(new URL('../dist/util/zod.js', import.meta.url))
const license = readFileSync(new URL('LICENSE', import.meta.resolve('zod/package.json')), 'utf8')

await build({
  entryPoints: [file],
  outfile: file,
  allowOverwrite: true,
  bundle: true,
  format: 'esm',
  banner: { js: `/*! Contains parts of zod.\n\n${license}*/` },
})
