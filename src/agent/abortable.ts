/** Stops waiting when the signal aborts, even if the model or tool ignores the signal. */
export async function abortable<T>(signal: AbortSignal, work: () => PromiseLike<T> | T): Promise<T> {
  signal.throwIfAborted()
  const { promise: aborted, reject } = Promise.withResolvers<never>()
  const stop = () => reject(signal.reason)
  signal.addEventListener('abort', stop)
  try {
    return await Promise.race([aborted, Promise.try(work)])
  } finally {
    signal.removeEventListener('abort', stop)
  }
}
