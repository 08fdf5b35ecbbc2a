import { useState } from 'preact/hooks'
import type { IssuedApiKey } from '../../../src/contract/api-keys.ts'
import { Dialog } from '../components/dialog.tsx'
import { Labelled } from '../components/page.tsx'
import { Notice } from '../components/states.tsx'
import { Refusal } from '../components/undo.tsx'
import { readForm } from '../format.ts'
import { useAction } from '../loading.ts'

const SCOPES = {
  'records:read': 'Read records',
  'records:write': 'Write records',
  'approvals:decide': 'Decide approvals',
}
const LIFETIMES = {
  '90d': 'In 90 days',
  '30d': 'In 30 days',
  '1d': 'In a day',
  '365d': 'In a year',
  '': 'Never',
}
const NAME_INPUT = { autoCapitalize: 'none', autoComplete: 'off', spellcheck: false } as const

const splitNames = (text = '') =>
  text
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean)

interface IssueProps {
  readonly issue: (body: object) => Promise<IssuedApiKey>
  readonly onClose: () => void
}

export function IssueDialog({ issue, onClose }: IssueProps) {
  const { busy, error, run } = useAction()
  const [issued, setIssued] = useState<IssuedApiKey>()

  function submit(event: Event) {
    const form = readForm(event)
    const actsFor = splitNames(form.actsFor)
    const body = {
      name: form.purpose,
      principal_id: form.principal?.trim(),
      roles: splitNames(form.roles),
      scopes: [...Object.keys(SCOPES).filter((scope) => form[scope]), ...splitNames(form.scopes)],
      expires: form.expires || undefined,
      tenant_id: form.tenant?.trim() || undefined,
      team_id: form.team?.trim() || undefined,
      acts_for: actsFor.length === 0 ? undefined : actsFor.join() === '*' ? '*' : actsFor,
    }
    run(async () => setIssued(await issue(body)))
  }

  return (
    <Dialog title={issued ? 'The new key' : 'Issue a key'} onClose={onClose}>
      {issued ? (
        <Secret secret={issued.key} onClose={onClose} />
      ) : (
        <form class="stack" onSubmit={submit}>
          <Labelled label="What it is for">
            <input name="purpose" required autoFocus autoComplete="off" />
          </Labelled>
          <div class="pair">
            <Labelled label="Identity" hint="The id that grants and the audit use.">
              <input name="principal" required {...NAME_INPUT} />
            </Labelled>
            <Labelled label="Roles" hint="With commas between them.">
              <input name="roles" required {...NAME_INPUT} />
            </Labelled>
          </div>
          <fieldset>
            <legend class="label">It may</legend>
            {Object.entries(SCOPES).map(([scope, label]) => (
              <label class="check" key={scope}>
                <input type="checkbox" name={scope} defaultChecked={scope === 'records:read'} />
                {label}
              </label>
            ))}
          </fieldset>
          <Labelled label="Expires">
            <select name="expires">
              {Object.entries(LIFETIMES).map(([span, label]) => (
                <option key={span} value={span}>
                  {label}
                </option>
              ))}
            </select>
          </Labelled>
          <details>
            <summary class="label">Tenant, team and more</summary>
            <div class="pair">
              {Object.entries({
                tenant: 'Tenant',
                team: 'Team',
                actsFor: 'May act for',
                scopes: 'Other scopes',
              }).map(([name, label]) => (
                <Labelled key={name} label={label}>
                  <input name={name} {...NAME_INPUT} />
                </Labelled>
              ))}
            </div>
          </details>
          {error && <Refusal error={error} />}
          <div class="actions">
            <button type="submit" class="button primary" aria-busy={busy}>
              Issue
            </button>
          </div>
        </form>
      )}
    </Dialog>
  )
}

function Secret({ secret, onClose }: { readonly secret: string; readonly onClose: () => void }) {
  const [copied, setCopied] = useState(false)
  return (
    <>
      <Notice tone="warn" title="Copy it now">
        Only its hash is stored, so it cannot be shown again.
      </Notice>
      <code class="card secret">{secret}</code>
      <div class="actions">
        {/* Browsers offer the clipboard only on https and loopback. */}
        {isSecureContext && (
          <button
            type="button"
            class="button primary"
            onClick={() => void navigator.clipboard.writeText(secret).then(() => setCopied(true))}
          >
            {copied ? 'Copied' : 'Copy'}
          </button>
        )}
        <button type="button" class="button" onClick={onClose}>
          Done
        </button>
      </div>
    </>
  )
}
