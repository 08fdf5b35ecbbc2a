import { APPROVAL_STATUSES, type Approvals, type Decision } from '../../../contract/approval.ts'
import { EngineError, invalidRequest } from '../../../contract/errors.ts'
import { flag, oneOf, PAGING, readBody, text } from '../parameters.ts'
import { answer, type Route, route } from '../route.ts'

export function approvalRoutes(approvals: Approvals): Route[] {
  const decide = (verb: 'approve' | 'reject', summary: string) =>
    route({
      id: verb,
      method: 'POST',
      path: `/approvals/:key/${verb}` as const,
      summary,
      body: {
        revision: { type: 'integer', description: 'The revision that you were shown. None means 1.' },
        reason: { type: 'string' },
      },
      handle: async ({ caller, params, body }) =>
        answer(await approvals.as(caller)[verb](params.key, readDecision(body))),
    })

  return [
    route({
      id: 'listApprovals',
      method: 'GET',
      path: '/approvals',
      summary: 'List approval requests, newest first',
      query: {
        status: oneOf(APPROVAL_STATUSES, 'Only these entries.'),
        runId: text('Only the entries of this run.'),
        brief: flag('Leave out previews of over 100 changes, and mark those entries `abridged`.'),
        ...PAGING,
      },
      handle: async ({ caller, query }) => answer(await approvals.as(caller).query(query)),
    }),
    route({
      id: 'getApproval',
      method: 'GET',
      path: '/approvals/:key',
      summary: 'Get an approval request',
      async handle({ caller, params }) {
        const [entry] = (await approvals.as(caller).query({ approvalKey: params.key })).rows
        if (entry) return answer(entry)
        throw new EngineError('approval.notFound', {
          message: 'There is no such approval request that you may see.',
          hint: 'Check the key. A request is shown only to its approvers and to those who asked.',
        })
      },
    }),
    decide('approve', 'Approve a request'),
    decide('reject', 'Reject a request'),
  ]
}

function readDecision(body: unknown): Decision {
  const given = readBody(body)
  const [revision, reason] = [given.revision ?? undefined, given.reason ?? undefined]
  if (revision !== undefined && (typeof revision !== 'number' || !Number.isSafeInteger(revision))) {
    throw invalidRequest('"revision" must be a whole number.')
  }
  if (reason !== undefined && typeof reason !== 'string') throw invalidRequest('"reason" must be text.')
  return { revision, reason }
}
