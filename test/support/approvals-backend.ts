/** An outside approvals backend over `entries`, which keeps them as JSON, as a real one would. */
export function memoryBackend(entries = new Map(), afterSwap = (_next) => {}) {
  return {
    get: async (key) => structuredClone(entries.get(key)),
    list: async () => ({ rows: [...entries.values()] }),
    async swap(expected, next) {
      const stored = entries.get(next.approvalKey)
      if (stored?.revision !== expected?.revision || stored?.status !== expected?.status) return false
      entries.set(next.approvalKey, JSON.parse(JSON.stringify(next)))
      afterSwap(next)
      return true
    },
  }
}
