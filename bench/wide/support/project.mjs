import { rmSync } from 'node:fs'
import { writeObjects } from '../../support.mjs'

/** Runs `work` on a scratch project that holds these objects. */
export async function withProject(objects, work) {
  const folder = await writeObjects(objects)
  try {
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
