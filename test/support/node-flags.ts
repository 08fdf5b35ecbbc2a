/** V8 settings for processes that live for seconds and spend most of that starting the embedded database. */
export const NODE_FLAGS = [
  // Optimising its WebAssembly takes seconds of CPU, which a test is too short to win back.
  '--no-wasm-tier-up',
  '--no-wasm-dynamic-tiering',
  // Most of its functions are never called.
  '--wasm-lazy-validation',
  // Fewer collections while modules load, and no helper threads to compete with the other worker.
  '--min-semi-space-size=32',
  '--single-threaded-gc',
]

/** A command ends before optimised JavaScript would pay off. */
export const COMMAND_FLAGS = [...NODE_FLAGS, '--single-threaded', '--no-maglev', '--no-turbofan']
