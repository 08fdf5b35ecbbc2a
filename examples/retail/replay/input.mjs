import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { z } from 'zod'

const changedFields = z.record(z.string(), z.record(z.string(), z.unknown())).default({})

const taskSchema = z.object({
  task: z.union([z.number(), z.string()]),
  user_id: z.string(),
  calls: z.array(z.object({ tool: z.string(), args: z.record(z.string(), z.unknown()), ok: z.boolean() })),
  changed: z.object({ users: changedFields, orders: changedFields }),
})

/** The shop's three files, each as its `text` and its parsed `documents`. */
export function readShop(folder) {
  return Object.fromEntries(
    ['users', 'products', 'orders'].map((name) => {
      const file = join(folder, `${name}.json`)
      const text = readText(file)
      return [name, { text, documents: parse(text, file) }]
    }),
  )
}

export function readTasks(file) {
  const tasks = readText(file)
    .split('\n')
    .flatMap((line, index) => {
      if (line.trim() === '') return []
      const place = `${file}, line ${index + 1}`
      const task = taskSchema.safeParse(parse(line, place))
      if (!task.success) throw new Error(`${place} is not a task:\n${z.prettifyError(task.error)}`)
      return [task.data]
    })
  if (tasks.length === 0) throw new Error(`${file} holds no task.`)
  return tasks
}

function readText(file) {
  return new TextDecoder().decode(readFileSync(file))
}

function parse(text, place) {
  try {
    // Rounding a float can leave -0.0, which is no other amount than 0.
    return JSON.parse(text, (_key, value) => (value === 0 ? 0 : value))
  } catch (cause) {
    throw new Error(`${place} is not JSON: ${cause.message}`, { cause })
  }
}
