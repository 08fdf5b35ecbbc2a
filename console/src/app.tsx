import { useEffect, useState } from 'preact/hooks'
import type { ErrorBody } from '../../src/contract/errors.ts'
import { errorBodyOf } from './api.ts'
import { SignInPage } from './pages/sign-in.tsx'
import { replacePlace, usePlace } from './router.ts'
import { openSession, type Proof, type Session, SessionContext } from './session.ts'
import { Shell } from './shell.tsx'

const SESSION_ENDED: ErrorBody = {
  code: 'auth.unauthorized',
  message: 'Your session has ended.',
  hint: 'Sign in again to carry on.',
}

type State = { readonly session?: Session; readonly problem?: ErrorBody }

export function App() {
  const place = usePlace()
  const [state, setState] = useState<State>()
  const link = place.parts[0] === 'sign-in' ? place.parts[1] : undefined

  async function signIn(proof?: Proof) {
    const session = await openSession(proof, (expired) =>
      setState({ problem: expired ? SESSION_ENDED : undefined }),
    )
    setState({ session })
  }

  async function start() {
    let problem: ErrorBody | undefined
    // A link that was opened twice has been spent, but the session from the first time may still be there.
    for (const proof of link ? [{ link }, undefined] : [undefined]) {
      try {
        return await signIn(proof)
      } catch (error) {
        const body = errorBodyOf(error)
        if (proof || body.code !== 'auth.unauthorized') problem ??= body
      }
    }
    setState({ problem })
  }

  useEffect(() => {
    if (link) void start().then(() => replacePlace('#/approvals'))
    else if (!state) void start()
  }, [link])

  if (!state || link) return null
  if (!state.session) return <SignInPage problem={state.problem} signIn={signIn} />
  return (
    <SessionContext.Provider value={state.session}>
      <Shell place={place} />
    </SessionContext.Provider>
  )
}
