import { useState } from 'preact/hooks'
import type { ErrorBody } from '../../../src/contract/errors.ts'
import type { UndoConflict, UndoRequest, UndoResult } from '../../../src/contract/audit-api.ts'
import { path } from '../api.ts'
import { idText, plural } from '../format.ts'
import { useAction, useLoad } from '../loading.ts'
import { useSession } from '../session.ts'
import { Preview } from './changes.tsx'
import { Dialog } from './dialog.tsx'
import { Icon } from './icon.tsx'
import { Failure, Notice, Skeleton } from './states.tsx'
import { LongText, Text } from './text.tsx'

const CONFLICTS: Readonly<Record<UndoConflict['reason'], string>> = {
  changed: 'was changed since',
  deleted: 'was deleted since',
  exists: 'exists again',
  orphaned: 'needs a row that is gone',
  referenced: 'is now used by other rows',
}

export function UndoButton({
  label,
  target,
}: {
  readonly label: string
  readonly target: () => UndoRequest
}) {
  const [request, setRequest] = useState<UndoRequest>()
  return (
    <>
      <button type="button" class="button" onClick={() => setRequest(target())}>
        <Icon name="undo" />
        {label}
      </button>
      {request && <UndoDialog request={request} onClose={() => setRequest(undefined)} />}
    </>
  )
}

/** A dry run comes first: nothing can be confirmed until its changes, or what stands in the way, are on show. */
function UndoDialog({ request, onClose }: { readonly request: UndoRequest; readonly onClose: () => void }) {
  const { api } = useSession()
  const [force, setForce] = useState(false)
  const { busy, error, run } = useAction()
  const undo = (dryRun: boolean) =>
    api.send<UndoResult>('POST', '/audit/undo', { body: { ...request, ...(force && { force }), dryRun } })
  const { data: plan, error: refusal, reload } = useLoad(force, () => undo(true))

  async function confirm() {
    const { callId } = await undo(false)
    onClose()
    location.hash = path`#/calls/${callId}`
  }

  return (
    <Dialog title="Undo" onClose={onClose}>
      {!plan && !refusal && <Skeleton />}
      {refusal && <Refusal error={refusal} retry={refusal.code === 'network' ? reload : undefined} />}
      {(force || refusal?.forceable === true) && (
        <label class="check">
          <input type="checkbox" checked={force} onChange={() => setForce(!force)} />
          Undo the rows anyway. Jobs that were sent stay sent.
        </label>
      )}
      {plan && (
        <>
          <p>Nothing has changed yet. Undoing makes these changes, all or none:</p>
          <Preview effects={plan} />
          {plan.verdict !== 'allow' && (
            <Notice
              tone={plan.verdict === 'hold' ? 'warn' : 'bad'}
              title={plan.verdict === 'hold' ? 'This undo needs approval' : 'A policy denies this undo'}
            >
              {plan.reason && <LongText>{plan.reason}</LongText>}
            </Notice>
          )}
        </>
      )}
      {error && <Refusal error={error} />}
      <div class="actions">
        <button type="button" class="button" onClick={onClose}>
          Cancel
        </button>
        {plan && plan.verdict !== 'deny' && (
          <button type="button" class="button primary" aria-busy={busy} onClick={() => run(confirm)}>
            {plan.verdict === 'hold' ? 'Ask for approval' : `Undo ${plural(plan.changes.length, 'change')}`}
          </button>
        )}
      </div>
    </Dialog>
  )
}

/** A call that did not go through: held, in conflict, or refused. */
export function Refusal({ error, retry }: { readonly error: ErrorBody; readonly retry?: () => void }) {
  if (error.code === 'mcp.approval.pending' && error.approvalKey) {
    return (
      <Notice tone="warn" title="Held for approval">
        Nothing has changed yet. <a href={path`#/approvals/${error.approvalKey}`}>Open the request</a>
      </Notice>
    )
  }
  const conflicts = (error.conflicts ?? []) as readonly UndoConflict[]
  return (
    <>
      <Failure error={error} retry={retry} />
      {conflicts.length > 0 && (
        <ul class="card list" aria-label="Conflicts">
          {conflicts.map(({ object, id, reason, fields }, index) => (
            <li class="row" key={index}>
              <span>
                <a href={id === null ? undefined : path`#/records/${object}/${idText(id)}`}>
                  <Text>{id === null ? object : `${object} ${idText(id)}`}</Text>
                </a>{' '}
                {CONFLICTS[reason]}
                {fields && (
                  <span class="code">
                    <Text>{`: ${fields.join(', ')}`}</Text>
                  </span>
                )}
              </span>
            </li>
          ))}
        </ul>
      )}
    </>
  )
}
