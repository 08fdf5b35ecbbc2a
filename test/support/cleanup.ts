const cleanups: (() => unknown)[] = []

/** Runs `cleanup` when the current test file ends, after the file's own `afterAll`. The newest runs first. */
export function afterFile(cleanup: () => unknown): void {
  cleanups.push(cleanup)
}

export async function cleanUp(): Promise<void> {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup()
}
