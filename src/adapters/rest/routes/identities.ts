import type { Authenticator } from '../../../auth/authenticator.ts'
import { actingFor, mayNotActFor } from '../../../auth/callers.ts'
import type { Settings } from '../../../contract/config.ts'
import type { Executor } from '../../../contract/executor.ts'
import type { Caller, Principal } from '../../../contract/identity.ts'
import type { ObjectSurface } from '../../../contract/object-description.ts'
import type { Identity, IdentitySurface, KnownIdentity, Me } from '../../../contract/rest.ts'
import { hasScope } from '../../../util/identity.ts'
import { text } from '../parameters.ts'
import { answer, type Route, route } from '../route.ts'
import { describeTool } from './tools.ts'

const MAX_LISTED = 200

interface IdentityOptions {
  readonly executor: Executor
  readonly auth: Pick<Authenticator, 'resolveIdentity'>
  readonly settings: Pick<Settings, 'identities' | 'audit' | 'limits'>
  readonly objectsOf: (caller: Caller) => readonly ObjectSurface[]
}

interface IdentityView {
  readonly viewed: Caller
  readonly mayAct: boolean
}

export function identityRoutes({ executor, auth, settings, objectsOf }: IdentityOptions): Route[] {
  const { identities = {}, audit, limits } = settings

  /** A credential may view the access of identities it can act for. With the `admin` scope, of any in its tenant. */
  async function viewAs(caller: Caller, reference: string): Promise<IdentityView | undefined> {
    const { credential } = caller
    if (!credential || !(credential.actsFor || hasScope(caller, 'admin'))) return undefined
    const identity = await auth.resolveIdentity(reference)
    const tryActing = (actsFor: Principal['actsFor']) => {
      try {
        return actingFor({ ...caller, credential: { ...credential, actsFor } }, reference, identity)
      } catch {
        return undefined
      }
    }
    const acting = tryActing(credential.actsFor)
    const viewed = acting ?? (hasScope(caller, 'admin') && tryActing('*'))
    return viewed ? { viewed, mayAct: acting !== undefined } : undefined
  }

  return [
    route({
      id: 'me',
      method: 'GET',
      path: '/me',
      summary: 'Say who you are',
      handle: ({ caller: { actor, subject, scopes } }) =>
        answer({
          actor,
          subject: identityOf(subject),
          scopes,
          maxPageRows: limits.maxPageRows,
          features: { audit: audit.enabled, replay: audit.replay },
        } satisfies Me),
    }),
    route({
      id: 'listIdentities',
      method: 'GET',
      path: '/identities',
      summary: 'List the identities whose surface you may see',
      async handle({ caller }) {
        const rows: KnownIdentity[] = []
        // A resolver function cannot list its identities.
        if (typeof identities === 'function') return answer({ rows, complete: false })
        for (const reference of Object.keys(identities)) {
          const view = await viewAs(caller, reference)
          if (view && rows.length === MAX_LISTED) return answer({ rows, complete: false })
          if (view) rows.push({ reference, ...identityOf(view.viewed.subject) })
        }
        return answer({ rows, complete: true })
      },
    }),
    route({
      id: 'surface',
      method: 'GET',
      path: '/surface',
      summary: "Get an identity's tools, objects and grants",
      query: { as: text('An identity; you, by default.') },
      async handle({ caller, query }) {
        const view =
          query.as === undefined ? { viewed: caller, mayAct: true } : await viewAs(caller, query.as)
        if (!view) throw mayNotActFor()
        const { viewed, mayAct } = view
        return answer({
          subject: identityOf(viewed.subject),
          mayAct,
          tools: executor.surface(viewed).map(describeTool),
          objects: objectsOf(viewed),
        } satisfies IdentitySurface)
      },
    }),
  ]
}

/** Leaves out attributes, which may be private. */
function identityOf({ id, roles, teamId, tenantId }: Principal): Identity {
  return { id, roles, teamId, tenantId }
}
