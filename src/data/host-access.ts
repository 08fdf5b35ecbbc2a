import { toPrincipal } from '../auth/principals.ts'
import { originOf } from '../audit/origin.ts'
import type { AccessOptions, DataAccess } from '../contract/data.ts'
import { EngineError } from '../contract/errors.ts'
import { hostActor } from '../util/identity.ts'
import { SubjectAccess } from './data-access.ts'
import { isTransient } from './failures.ts'
import { backOff, MAX_ATTEMPTS } from './retry.ts'
import { type DataRuntime, CallTransaction } from './transaction.ts'

type Method = (...args: unknown[]) => Promise<unknown>

/** `engine.dataAccess`: each operation is a transaction of its own, under the grants of the subject that it names. */
export function createHostAccess(current: () => DataRuntime): DataAccess {
  async function run(
    name: keyof DataAccess,
    args: unknown[],
    optionsAt: number,
    writes: boolean,
  ): Promise<unknown> {
    const options = args[optionsAt] as AccessOptions | undefined
    if (!options?.subject) {
      throw new EngineError('auth.unauthorized', {
        message: `dataAccess.${name} needs a subject outside a call.`,
        hint: 'Pass { subject: { id, roles } } as the last argument.',
      })
    }
    const subject = toPrincipal(options.subject)
    const bound = args.with(optionsAt, { ...options, subject })
    for (let attempt = 1; ; attempt++) {
      const runtime = current()
      const tx = new CallTransaction(runtime, subject)
      try {
        if (writes) tx.writeUnderLocks(args.slice(0, 1))
        else tx.readWithoutTransaction()
        const result = await (new SubjectAccess(tx).dataAccess()[name] as Method)(...bound)
        if (!writes) return result
        await tx.commit(originOf({ subject, actor: hostActor(undefined, subject.id) }))
        return result
      } catch (error) {
        await tx.rollback()
        if (!isTransient(error) || attempt === MAX_ATTEMPTS) throw error
        await backOff(attempt)
      }
    }
  }

  const method =
    (name: keyof DataAccess, optionsAt: number, writes: boolean): Method =>
    (...args) =>
      run(name, args, optionsAt, writes)
  return {
    find: method('find', 2, false),
    findOne: (...args: unknown[]) => run('findOne', args, args[3] ? 3 : 2, false),
    aggregate: method('aggregate', 2, false),
    create: method('create', 2, true),
    update: method('update', 3, true),
    delete: method('delete', 2, true),
  } as DataAccess
}
