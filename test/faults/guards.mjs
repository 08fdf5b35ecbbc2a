// Ways to break the engine on purpose. Each must make the checker fail the check that it names.

const beforeRow = (event, table, body) => `
  CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN NEW; END $$;
  CREATE TRIGGER sabotage BEFORE ${event} ON ${table} FOR EACH ROW EXECUTE FUNCTION sabotage()`

export const GUARDS = {
  'serializable transactions': {
    breaks: 'money is conserved',
    async patchEngine() {
      const { beginStatement } = await import('../../dist/db/session-settings.js')
      beginStatement({}).sql = 'BEGIN ISOLATION LEVEL READ COMMITTED'
    },
  },
  'waiting for the commit': {
    breaks: 'every acknowledged write is there',
    fault: 'drop connections around commit',
    async patchEngine() {
      const { PooledTransaction } = await import('../../dist/db/pooled-transaction.js')
      const { query, commit } = Object.getOwnPropertyDescriptors(PooledTransaction.prototype)
      const unlessUnknown = (error) => (error.code === 'engine.outcomeUnknown' ? [] : Promise.reject(error))
      for (const [name, { value }] of Object.entries({ query, commit })) {
        PooledTransaction.prototype[name] = function (...args) {
          const answer = value.apply(this, args).catch(unlessUnknown)
          answer.catch(() => {})
          return answer
        }
      }
    },
  },
  'keeping idempotency keys': {
    breaks: 'no idempotency key ran twice',
    sql: beforeRow('INSERT', 'weavekit_idempotency', 'NEW.key_hash := gen_random_uuid()'),
  },
  'spending approvals': {
    breaks: 'no approval ran twice',
    sql: beforeRow('UPDATE', 'weavekit_approvals', "IF OLD.status = 'approved' THEN RETURN OLD; END IF"),
  },
  'an event with each write': {
    breaks: 'every write has exactly its event',
    sql: beforeRow(
      'INSERT',
      'weavekit_audit',
      "IF NEW.action = 'update' AND NEW.id % 5 = 0 THEN RETURN NULL; END IF",
    ),
  },
  'true row images': {
    breaks: 'the audit replays to the final tables',
    sql: beforeRow(
      'INSERT',
      'weavekit_audit',
      "IF NEW.action = 'update' THEN NEW.after := NEW.before; END IF",
    ),
  },
  'leaving sealed events alone': {
    breaks: 'the chain verifies',
    sql: beforeRow(
      'INSERT',
      'weavekit_seals',
      "UPDATE weavekit_audit SET actor_id = 'someone else' WHERE id = NEW.last_id",
    ),
  },
}
