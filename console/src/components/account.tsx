import { useState } from 'preact/hooks'
import { useAction } from '../loading.ts'
import { useSession } from '../session.ts'
import { applyTheme, storedTheme, THEMES, type Theme } from '../theme.ts'
import { Dialog } from './dialog.tsx'
import { Failure } from './states.tsx'
import { Text } from './text.tsx'
import { Facts } from './value.tsx'

const THEME_NAMES: Readonly<Record<Theme, string>> = { auto: 'Automatic', light: 'Light', dark: 'Dark' }

export function AccountDialog({ onClose }: { readonly onClose: () => void }) {
  const { me, signOut } = useSession()
  const { error, run } = useAction()
  const [theme, setTheme] = useState(storedTheme)
  function choose(next: Theme) {
    applyTheme(next)
    setTheme(next)
  }
  return (
    <Dialog title="Account" onClose={onClose}>
      <Facts
        facts={{
          'Signed in as': <Text>{me.subject.id}</Text>,
          Roles: <Text>{me.subject.roles.join(', ') || 'none'}</Text>,
          Tenant: me.subject.tenantId && <Text>{me.subject.tenantId}</Text>,
          Scopes: <Text>{me.scopes.join(', ') || 'none'}</Text>,
        }}
      />
      <div class="tabs" role="group" aria-label="Theme">
        {THEMES.map((option) => (
          <button type="button" key={option} aria-pressed={option === theme} onClick={() => choose(option)}>
            {THEME_NAMES[option]}
          </button>
        ))}
      </div>
      <Failure error={error} />
      <button type="button" class="button" onClick={() => run(signOut)}>
        Sign out
      </button>
    </Dialog>
  )
}
