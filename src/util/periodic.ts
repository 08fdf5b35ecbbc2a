/** Runs `task` again `intervalMs` after each run has ended. The returned stop waits for a run in progress. */
export function repeat(
  intervalMs: number,
  task: () => unknown,
  onError: (error: unknown) => void,
): () => Promise<void> {
  let running = Promise.resolve()
  let stopped = false
  const run = async () => {
    try {
      await task()
    } catch (error) {
      onError(error)
    }
    if (!stopped) timer.refresh()
  }
  const timer = setTimeout(() => (running = run()), intervalMs).unref()
  return () => {
    stopped = true
    clearTimeout(timer)
    return running
  }
}
