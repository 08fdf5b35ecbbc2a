import { Rules } from '../grants/rules.ts'
import type { Profile } from '../grants/view.ts'
import { createViewers } from '../grants/viewer.ts'
import { buildCatalog } from '../catalog/catalog.ts'
import { schemaFingerprint } from '../catalog/fingerprint.ts'
import type { Catalog } from '../catalog/model.ts'
import type { Executor } from '../contract/executor.ts'
import type { Principal } from '../contract/identity.ts'
import type { ObjectSurface } from '../contract/object-description.ts'
import type { Problem } from '../contract/problems.ts'
import { describeSurface } from '../grants/describe.ts'
import type { Database } from '../db/database.ts'
import { ApprovalGate } from '../approvals/gate.ts'
import { Omissions } from '../visibility/omitted.ts'
import { unknownMatches } from '../policies/policy-checks.ts'
import { createAuditApi } from '../history/audit-api.ts'
import { createRunStore } from './agent-runs.ts'
import type { Project } from './project.ts'
import type { Services } from '../call/services.ts'

/** The project's objects, laid over the database as it is now. */
export interface Schema {
  readonly catalog: Catalog
  readonly rules: Rules
  /** Changes when the tables do. */
  readonly fingerprint: string
}

export async function readSchema(db: Database, project: Project, problems: Problem[]): Promise<Schema> {
  const known = problems.length
  const catalog = await buildCatalog(db, project.objects, problems)
  const rules = new Rules(catalog, problems)
  if (problems.length === known) {
    const tables = [...catalog.tables.values()].filter(({ object }) => !object).map(({ label }) => label)
    problems.push(...unknownMatches(project.policies, 'objects', [...catalog.objects.keys(), ...tables]))
  }
  return { catalog, rules, fingerprint: catalog.tables.size > 0 ? await schemaFingerprint(db, catalog) : '' }
}

/** What lasts as long as the engine does. */
export type Lasting = Pick<Services, 'policies' | 'idempotency' | 'limiter' | 'outbox' | 'floods' | 'log'> &
  Pick<Services['runtime'], 'db' | 'audit' | 'hooks' | 'settings'> & { readonly executor: () => Executor }

/** All that is built on one schema, and replaced with it. */
export function buildOn(schema: Schema, { db, audit, hooks, settings, executor, ...lasting }: Lasting) {
  const { catalog, rules } = schema
  const viewers = createViewers(rules)
  const runtime = { db, catalog, viewers, audit, hooks, settings }
  const auditApi = createAuditApi({ db, catalog, viewers, settings, executor })
  const services: Services = {
    ...lasting,
    runtime,
    gate: new ApprovalGate(runtime, lasting.outbox, lasting.log),
    omissions: new Omissions(catalog),
    queryAudit: (query, subject, via) => auditApi.query(query, { subject, db: via }),
  }
  const surfaces = new WeakMap<Profile, ObjectSurface[]>()
  return {
    schema,
    services,
    audit: auditApi,
    runs: createRunStore(db, settings, catalog),
    describeSurface(subject: Principal): readonly ObjectSurface[] {
      const viewer = viewers(subject)
      return surfaces.getOrInsertComputed(viewer.profile, () => describeSurface(viewer))
    },
  }
}

/** An object whose methods are always those of whatever `current` gives. */
export function following<Api extends object>(current: () => Api): Api {
  const forward =
    (name: string) =>
    (...args: unknown[]) =>
      (current() as Record<string, (...args: unknown[]) => unknown>)[name]?.(...args)
  return Object.fromEntries(Object.keys(current()).map((name) => [name, forward(name)])) as Api
}
