import { CommandError } from '../command-error.ts'
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { AgentState } from '../../agent/index.ts'
import { stateFolder } from '../../config/project-files.ts'
import { isObject, parseJson } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'

/** A run of `weave agent` that can be resumed. */
interface RunFile {
  readonly as: string | undefined
  readonly subjectId: string
  readonly state: AgentState
}

async function runsFolder(root: string): Promise<string> {
  const folder = join(stateFolder(root), 'runs')
  await mkdir(folder, { recursive: true, mode: 0o700 })
  return folder
}

export async function readRunFile(root: string, runId: string): Promise<RunFile> {
  const folder = await runsFolder(root)
  const known = (await readdir(folder)).flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? [])
  if (!known.includes(runId))
    throw new CommandError(`No run "${runId}" is saved in .weave/runs.`, suggestName(runId, known))
  const saved = parseJson((await readFile(join(folder, `${runId}.json`), 'utf8')).replace(/^\uFEFF/, ''))
  if (!isRunFile(saved))
    throw new CommandError(`.weave/runs/${runId}.json is damaged, so the run cannot be resumed.`)
  return saved
}

/** Writes atomically, so that a killed run leaves its last complete state. */
export async function writeRunFile(root: string, runId: string, run: RunFile): Promise<void> {
  const file = join(await runsFolder(root), `${runId}.json`)
  const draft = `${file}.${process.pid}`
  await writeFile(draft, JSON.stringify(run), { mode: 0o600, flush: true })
  await rename(draft, file)
}

export async function removeRunFile(root: string, runId: string): Promise<void> {
  await rm(join(await runsFolder(root), `${runId}.json`), { force: true })
}

/** Does not validate `state`, because the Agent does. */
function isRunFile(value: unknown): value is RunFile {
  return isObject(value) && typeof value.subjectId === 'string' && isObject(value.state)
}
