import { readFile } from 'node:fs/promises'
import { dirname, join, relative, sep } from 'node:path'
import { type BuildFailure, build, type Plugin, transform } from 'esbuild'
import { StartupError } from '../../contract/problems.ts'

export interface Compiled {
  /** The text of each output file, by absolute path. */
  readonly outputs: ReadonlyMap<string, string>
  /** The source files that were bundled, relative to the project's root. */
  readonly inputs: readonly string[]
}

// A placeholder for the path from an output file to the project's root, which is known only after bundling.
const TO_ROOT = '__weave_path_to_root__'
// CommonJS files in a bundle need `require`, and cannot use `import.meta`.
const BANNER = `const __weaveOutputUrl = import.meta.url;
const require = process.getBuiltinModule('node:module').createRequire(__weaveOutputUrl);`
const OWN_LOCATION = /import\.meta\.(url|dirname|filename)|__(dirname|filename)/
const toPosix = (path: string) => path.split(sep).join('/')

/**
 * Bundles the entries with the project files that they import. A shared module is emitted once. Packages are not
 * bundled.
 */
export async function compile(
  root: string,
  entryPoints: { in: string; out: string }[],
  sharedFolder: string,
): Promise<Compiled> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints,
    outdir: root,
    chunkNames: `${sharedFolder}/shared-[hash]`,
    bundle: true,
    splitting: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node26',
    banner: { js: BANNER },
    plugins: [keepOwnLocation(root)],
    metafile: true,
    write: false,
    logLevel: 'silent',
  }).catch((failure: BuildFailure) => {
    throw failure.errors ? toStartupError(failure) : failure
  })
  return {
    outputs: new Map(
      outputFiles.map(({ path, text }) => [
        path,
        text.replaceAll(TO_ROOT, toPosix(relative(dirname(path), root))),
      ]),
    ),
    inputs: Object.keys(metafile.inputs).map((path) => join(path)),
  }
}

/** A file that finds its neighbours by `import.meta.url` or `__dirname` still finds them from dist/. */
function keepOwnLocation(root: string): Plugin {
  return {
    name: 'keep-own-location',
    setup(bundler) {
      bundler.onLoad({ filter: /\.[cm]?[jt]s$/ }, async ({ path }) => {
        const source = await readFile(path, 'utf8')
        if (!OWN_LOCATION.test(source)) return undefined
        const loader = path.endsWith('ts') ? 'ts' : 'js'
        const { code } = await transform(source, {
          loader,
          sourcefile: path,
          define: {
            'import.meta.url': '__weaveUrl',
            'import.meta.filename': '__weaveFile',
            'import.meta.dirname': '__weaveFolder',
            __filename: '__weaveFile',
            __dirname: '__weaveFolder',
          },
        })
        const fromRoot = toPosix(relative(root, path)).split('/').map(encodeURIComponent).join('/')
        const location = `
          const __weaveUrl = new URL(${JSON.stringify(`${TO_ROOT}/${fromRoot}`)}, __weaveOutputUrl).href;
          const __weaveFile = process.getBuiltinModule('node:url').fileURLToPath(__weaveUrl);
          const __weaveFolder = process.getBuiltinModule('node:path').dirname(__weaveFile);`
        return { contents: `${location}\n${code.replace(/^#!.*/, '')}` }
      })
    },
  }
}

function toStartupError({ errors }: BuildFailure): StartupError {
  return new StartupError(
    errors.map(({ text, location }) => ({
      file: location?.file ?? 'the project',
      ...(location && { place: `line ${location.line}` }),
      message: `This file cannot be compiled: ${text}`,
      fix: 'Correct the error, and build again.',
    })),
  )
}
