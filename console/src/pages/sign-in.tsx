import { useEffect } from 'preact/hooks'
import type { ErrorBody } from '../../../src/contract/errors.ts'
import { Labelled } from '../components/page.tsx'
import { Failure } from '../components/states.tsx'
import { readForm } from '../format.ts'
import { useAction } from '../loading.ts'
import logo from '../logo.svg'
import type { Proof } from '../session.ts'

interface SignInProps {
  readonly problem: ErrorBody | undefined
  readonly signIn: (proof: Proof) => Promise<void>
}

export function SignInPage({ problem, signIn }: SignInProps) {
  const { busy, error, run } = useAction()
  useEffect(() => {
    document.title = 'Sign in · toolweave'
  }, [])
  function submit(event: Event) {
    const { credential = '' } = readForm(event)
    run(() => signIn({ credential }))
  }
  // The server's own hint is about headers, which a person at this form never sees.
  const failure =
    error?.code === 'auth.unauthorized'
      ? { ...error, hint: 'Check that you pasted all of it, or ask for a new one.' }
      : error
  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={submit}>
        <img src={logo} alt="" width="44" height="44" />
        <div>
          <h1>Sign in to toolweave</h1>
          <p class="muted">Approve what agents ask, see what they did, and take it back.</p>
        </div>
        <Failure error={failure ?? problem} />
        <Labelled
          label="API key or access token"
          hint="Your own, and not the agent’s. It is exchanged for a session, and is not kept in this browser."
        >
          <input name="credential" type="password" autoComplete="current-password" required autoFocus />
        </Labelled>
        <button type="submit" class="button primary" aria-busy={busy}>
          Sign in
        </button>
      </form>
    </main>
  )
}
