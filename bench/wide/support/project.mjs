import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Runs `work` on a scratch project that holds these objects. */
export async function withProject(objects, work) {
  const folder = mkdtempSync(join(tmpdir(), 'weave-bench-'))
  try {
    for (const object of objects) {
      mkdirSync(join(folder, 'objects', object.name), { recursive: true })
      writeFileSync(join(folder, 'objects', object.name, 'schema.json'), JSON.stringify(object))
    }
    return await work(folder)
  } finally {
    rmSync(folder, { recursive: true })
  }
}

/** The JSON of a tool's result. A refusal throws. */
export function bodyOf({ isError, content: [{ text }] }) {
  if (isError) throw new Error(text)
  return JSON.parse(text)
}
