import type { FastifyInstance } from 'fastify'
import type { ErrorBody } from '../../contract/errors.ts'

/** A console address that signs `credential` in, once. The token is in the fragment, which no server logs. */
export async function createSignInLink(
  app: FastifyInstance,
  { baseUrl, credential }: { readonly baseUrl: string; readonly credential: string },
): Promise<string> {
  const reply = await app.inject({
    method: 'POST',
    url: '/console/session/links',
    headers: { authorization: `Bearer ${credential}` },
  })
  const { token, error } = reply.json<{ token: string; error?: ErrorBody }>()
  if (error) throw new Error(`Could not make a sign-in link: ${error.message}`)
  return new URL(`/console/#/sign-in/${token}`, baseUrl).href
}
