import { median } from '../../support.mjs'

const MIN_ROUNDS = 3

/**
 * The median milliseconds of each contender. They take turns, so that a busy moment slows all alike. `before`
 * and `check` are not timed; `check` gets every result of a round, in the contenders' order.
 */
export async function race(contenders, { budgetMs, before, check }) {
  const times = contenders.map(() => [])
  const startedAt = performance.now()
  let turn = 0
  for (let round = 0; round < MIN_ROUNDS || performance.now() - startedAt < budgetMs; round++) {
    const results = []
    for (const [index, work] of contenders.entries()) {
      await before?.()
      const from = performance.now()
      results.push(await work(++turn))
      times[index].push(performance.now() - from)
    }
    await check?.(...results)
  }
  // The first third warms up code and statements.
  return times.map((list) => median(list.slice(Math.floor(list.length / 3))))
}
