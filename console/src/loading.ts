import { useEffect, useRef, useState } from 'preact/hooks'
import type { Page } from '../../src/contract/data.ts'
import type { ErrorBody } from '../../src/contract/errors.ts'
import { errorBodyOf } from './api.ts'

/** Polling needs no state on the server, so it works behind any balancer and across restarts. */
const LIVE_INTERVAL_MS = 2_500
const SLOWEST_INTERVAL_MS = 25_000

/** What is slow to load, such as a long preview on a phone, is polled less: a tenth of the time at most. */
function pauseAfter(loadMs: number): number {
  return document.hidden
    ? SLOWEST_INTERVAL_MS
    : Math.min(Math.max(LIVE_INTERVAL_MS, loadMs * 10), SLOWEST_INTERVAL_MS)
}

export interface Loaded<T> {
  readonly data: T | undefined
  /** With `data`, it means that what is shown could not be refreshed. */
  readonly error: ErrorBody | undefined
  readonly reload: () => void
}

/** Loads again when `key` changes, and never shows one key's data under another. */
export function useLoad<T>(key: unknown, load: () => Promise<T>, { live = false } = {}): Loaded<T> {
  const id = JSON.stringify(key)
  const [state, setState] = useState<{ id?: string; data?: T; error?: ErrorBody }>({})
  const [round, setRound] = useState(0)
  const latest = useRef(load)
  latest.current = load

  useEffect(() => {
    let current = true
    let timer: number | undefined
    async function run() {
      const startedAt = performance.now()
      try {
        const data = await latest.current()
        if (current) setState({ id, data })
      } catch (error) {
        if (current)
          setState((last) => ({
            id,
            data: last.id === id ? last.data : undefined,
            error: errorBodyOf(error),
          }))
      }
      if (current && live)
        timer = window.setTimeout(() => void run(), pauseAfter(performance.now() - startedAt))
    }
    const wake = () => live && !document.hidden && setRound((last) => last + 1)
    document.addEventListener('visibilitychange', wake)
    void run()
    return () => {
      current = false
      clearTimeout(timer)
      document.removeEventListener('visibilitychange', wake)
    }
  }, [id, round, live])

  const { data, error } = state.id === id ? state : {}
  return { data, error, reload: () => setRound((last) => last + 1) }
}

export interface Paged<T> extends Loaded<readonly T[]> {
  /** Present while there are more rows. */
  readonly more: (() => Promise<void>) | undefined
}

/** A list that grows by cursor. A live one reads all of its pages again, so that no row goes out of date. */
export function usePages<T>(
  key: unknown,
  load: (cursor?: string) => Promise<Page<T>>,
  { live = false } = {},
): Paged<T> {
  const id = JSON.stringify(key)
  const depth = useRef({ id, pages: 1 })
  if (depth.current.id !== id) depth.current = { id, pages: 1 }
  const [grown, setGrown] = useState<{ from: Page<T>; page: Page<T> }>()
  const { data: first, error, reload } = useLoad(key, () => readPages(load, depth.current.pages), { live })
  const page = grown && grown.from === first ? grown.page : first

  async function more() {
    if (!first || !page) return
    const next = await load(page.nextCursor)
    depth.current.pages++
    setGrown({ from: first, page: { ...next, rows: [...page.rows, ...next.rows] } })
  }
  return { data: page?.rows, error, reload, more: page?.nextCursor ? more : undefined }
}

export async function readPages<T>(
  load: (cursor?: string) => Promise<Page<T>>,
  pages: number,
): Promise<Page<T>> {
  let page = await load()
  for (let read = 1; read < pages && page.nextCursor; read++) {
    const next = await load(page.nextCursor)
    page = { ...next, rows: [...page.rows, ...next.rows] }
  }
  return page
}

export interface Action {
  readonly busy: boolean
  readonly error: ErrorBody | undefined
  readonly run: (work: () => Promise<unknown>) => void
}

/** Something that a person starts: one at a time, with its error kept for display. */
export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error?: ErrorBody }>({ busy: false })
  const running = useRef(false)
  async function run(work: () => Promise<unknown>) {
    if (running.current) return
    running.current = true
    setState({ busy: true })
    try {
      await work()
      setState({ busy: false })
    } catch (error) {
      setState({ busy: false, error: errorBodyOf(error) })
    }
    running.current = false
  }
  return { busy: state.busy, error: state.error, run: (work) => void run(work) }
}
