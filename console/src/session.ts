import { createContext } from 'preact'
import { useContext } from 'preact/hooks'
import type { Me } from '../../src/contract/rest.ts'
import { type Api, createApi, request, type SessionInfo } from './api.ts'

const SESSION_PATH = '/console/session'

export interface Session {
  readonly api: Api
  readonly me: Me
  readonly signOut: () => Promise<void>
}

export type Proof = { readonly credential: string } | { readonly link: string }

/** Exchanges the proof for a cookie, or with none resumes the session that the browser has. */
export async function openSession(
  proof: Proof | undefined,
  onEnd: (expired: boolean) => void,
): Promise<Session> {
  const info = await request<SessionInfo>(proof ? 'POST' : 'GET', SESSION_PATH, { body: proof })
  const api = createApi(info, () => onEnd(true))
  async function signOut() {
    await request('DELETE', SESSION_PATH, { headers: { 'x-csrf-token': info.csrfToken } })
    onEnd(false)
  }
  return { api, me: await api.get<Me>('/me'), signOut }
}

export const SessionContext = createContext<Session | undefined>(undefined)

export function useSession(): Session {
  const session = useContext(SessionContext)
  if (!session) throw new Error('No one is signed in.')
  return session
}
