import { useState } from 'preact/hooks'
import type { ApiKey, IssuedApiKey } from '../../../src/contract/api-keys.ts'
import { path } from '../api.ts'
import { Badge } from '../components/badge.tsx'
import { Dialog } from '../components/dialog.tsx'
import { Ago, Heading, Labelled } from '../components/page.tsx'
import { Empty, Failure, PagedList } from '../components/states.tsx'
import { Text } from '../components/text.tsx'
import { Refusal } from '../components/undo.tsx'
import { readForm } from '../format.ts'
import { useAction, usePages } from '../loading.ts'
import { useSession } from '../session.ts'
import { IssueDialog } from './issue-key.tsx'

type Headers = Readonly<Record<string, string>>

/** The admin token lives only in this page's memory, and is gone when the page is left. */
export function KeysPage() {
  const { api } = useSession()
  const { busy, error, run } = useAction()
  const [headers, setHeaders] = useState<Headers>()
  if (headers) return <KeyList headers={headers} />

  function unlock(event: Event) {
    const given = { 'x-admin-token': readForm(event).token ?? '' }
    run(() => api.get('/keys', { limit: 1 }, given).then(() => setHeaders(given)))
  }
  const hint = 'Managing keys needs the admin token that is set on the server. Ask its operator.'
  return (
    <div class="page narrow">
      <Heading title="Keys" />
      <form class="card padded stack" onSubmit={unlock}>
        <p>
          Issuing and revoking keys needs the server’s admin token, <code>MCP_ADMIN_TOKEN</code>. It is
          forgotten when you leave this page.
        </p>
        <Failure
          error={
            error?.code === 'auth.forbidden' || error?.code === 'tool.notFound' ? { ...error, hint } : error
          }
        />
        <div class="inline-form">
          <Labelled label="Admin token">
            <input name="token" type="password" autoComplete="off" required />
          </Labelled>
          <button type="submit" class="button primary" aria-busy={busy}>
            Unlock
          </button>
        </div>
      </form>
    </div>
  )
}

function KeyList({ headers }: { readonly headers: Headers }) {
  const { api } = useSession()
  const keys = usePages<ApiKey>('keys', (cursor) => api.get('/keys', { all: true, cursor }, headers))
  const [issuing, setIssuing] = useState(false)
  const [revoking, setRevoking] = useState<ApiKey>()
  const issue = (body: object) =>
    api.send<IssuedApiKey>('POST', '/keys', { body, headers }).finally(keys.reload)
  const revoke = ({ id }: ApiKey) => api.send('DELETE', path`/keys/${id}`, { headers }).finally(keys.reload)
  const empty = (
    <Empty icon="key" title="No keys have been issued">
      Give each agent and each approver a key of their own. Keys from the config are not listed here.
    </Empty>
  )
  return (
    <div class="page narrow">
      <Heading title="Keys">
        <button type="button" class="button primary" onClick={() => setIssuing(true)}>
          Issue a key…
        </button>
      </Heading>
      <PagedList pages={keys} empty={empty}>
        {(key) => (
          <li key={key.id} class="line padded">
            <KeyFacts apiKey={key} />
            {key.status === 'active' ? (
              <button
                type="button"
                class="button"
                aria-label={`Revoke ${key.name}`}
                onClick={() => setRevoking(key)}
              >
                Revoke…
              </button>
            ) : (
              <Badge>{key.status === 'revoked' ? 'Revoked' : 'Expired'}</Badge>
            )}
          </li>
        )}
      </PagedList>
      {issuing && <IssueDialog issue={issue} onClose={() => setIssuing(false)} />}
      {revoking && <RevokeDialog apiKey={revoking} revoke={revoke} onClose={() => setRevoking(undefined)} />}
    </div>
  )
}

function KeyFacts({
  apiKey: { name, principal, createdAt, expiresAt, status },
}: {
  readonly apiKey: ApiKey
}) {
  return (
    <div>
      <strong>
        <Text>{name}</Text>
      </strong>
      <p class="small">
        <Text>{`${principal.id} (${principal.roles.join(', ') || 'no roles'}) · ${principal.scopes?.join(', ') || 'no scopes'}`}</Text>
      </p>
      <p class="muted small">
        Issued <Ago time={createdAt} />
        {status === 'active' &&
          (expiresAt ? (
            <>
              {' '}
              · expires <Ago time={expiresAt} />
            </>
          ) : (
            ' · never expires'
          ))}
      </p>
    </div>
  )
}

interface RevokeProps {
  readonly apiKey: ApiKey
  readonly revoke: (key: ApiKey) => Promise<unknown>
  readonly onClose: () => void
}

function RevokeDialog({ apiKey, revoke, onClose }: RevokeProps) {
  const { busy, error, run } = useAction()
  return (
    <Dialog title="Revoke this key?" onClose={onClose}>
      <div class="card padded">
        <KeyFacts apiKey={apiKey} />
      </div>
      <p>Whatever uses it stops working, and its console sessions end. This cannot be undone.</p>
      {error && <Refusal error={error} />}
      <div class="actions">
        <button type="button" class="button" onClick={onClose}>
          Cancel
        </button>
        <button
          type="button"
          class="button danger"
          aria-busy={busy}
          onClick={() => run(() => revoke(apiKey).then(onClose))}
        >
          Revoke
        </button>
      </div>
    </Dialog>
  )
}
