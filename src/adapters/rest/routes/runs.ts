import type { RunStore } from '../../../contract/agent-run.ts'
import { EngineError } from '../../../contract/errors.ts'
import { oneOf, PAGING, text } from '../parameters.ts'
import { answer, type Route, route } from '../route.ts'

export function runRoutes(runs: Pick<RunStore, 'list' | 'get'>): Route[] {
  return [
    route({
      id: 'listRuns',
      method: 'GET',
      path: '/runs',
      summary: 'List Agent runs, newest first',
      query: {
        status: oneOf(['running', 'completed', 'paused', 'limited', 'aborted', 'failed'], 'Only these runs.'),
        subject: text('Only the runs for this subject.'),
        ...PAGING,
      },
      handle: async ({ caller, query }) => answer(await runs.list(caller, query)),
    }),
    route({
      id: 'getRun',
      method: 'GET',
      path: '/runs/:id',
      summary: 'Get an Agent run with its graph',
      async handle({ caller, params }) {
        const run = await runs.get(caller, params.id)
        if (run) return answer(run)
        throw new EngineError('request.notFound', { message: 'There is no such run that you may see.' })
      },
    }),
  ]
}
