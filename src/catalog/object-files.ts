import { readFileSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { messageOf } from '../contract/errors.ts'
import { type Problem, reporter } from '../contract/problems.ts'
import type { ObjectFile } from './files/declaration.ts'
import { decodeFile, parseJsonc } from './files/jsonc.ts'
import { parseObject } from './files/object.ts'

export type { ObjectFile }

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code

/** Reads every `objects/<name>/schema.json` under `schemaDir`. A project need not have any. */
export async function readObjectFiles(schemaDir: string, problems: Problem[]): Promise<ObjectFile[]> {
  const folder = join(schemaDir, 'objects')
  const entries = await readdir(folder).catch((error: unknown) => {
    if (codeOf(error) !== 'ENOENT') {
      problems.push({ file: folder, message: messageOf(error), fix: 'Make it a folder that can be read.' })
    }
    return []
  })
  const objects = new Map<string, ObjectFile>()
  for (const entry of entries.filter((name) => !name.startsWith('.')).sort()) {
    const object = readObject(join(folder, entry), problems)
    if (!object) continue
    const earlier = objects.get(object.name)
    if (!earlier) objects.set(object.name, object)
    else {
      const message = `"${object.name}" is already declared in ${earlier.file}.`
      problems.push({ file: object.file, place: 'name', message, fix: 'Give each object its own name.' })
    }
  }
  return [...objects.values()]
}

function readObject(folder: string, problems: Problem[]): ObjectFile | undefined {
  const file = join(folder, 'schema.json')
  const report = reporter(file, problems)
  let text: string
  try {
    // Hundreds of small files are read several times faster without the thread pool.
    text = decodeFile(readFileSync(file))
  } catch (error) {
    const code = codeOf(error)
    if (code === 'ENOENT') report('', 'This file is missing.', 'Create it, or remove its folder.')
    else if (code !== 'ENOTDIR') report('', messageOf(error), 'Save it as readable UTF-8.')
    else if (folder.endsWith('.json')) {
      const fix = `Move it to objects/${basename(folder, '.json')}/schema.json.`
      problems.push({ file: folder, message: 'Each object has a folder of its own.', fix })
    }
    return undefined
  }
  const value = parseJsonc(text, report)
  return value === undefined ? undefined : parseObject(value, file, report)
}
