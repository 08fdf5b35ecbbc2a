import type { StatsQuery } from '../contract/audit-api.ts'
import { IS_CALL_SQL } from './classify.ts'
import type { Source } from './stored-event.ts'

export type CallFilter = {
  readonly [Name in keyof Pick<StatsQuery, 'actor' | 'subject' | 'tool'>]?: string | undefined
}

/** Longer facets are cut, because an entry too long for the primary key's index would stop the sealer. */
const MAX_FACET_LENGTH = 200

/**
 * Adds the calls that meet `condition` to the counts per minute. A facet is the filter that a count answers, and
 * each call is counted under four: '' (all calls), 'actor <id>', 'subject <id>' and 'tool <name>'.
 */
export function countCallsSql(db: Source, condition: string): string {
  return `INSERT INTO ${db.table('call_counts')} AS counts (facet, tenant_id, minute, outcome, calls)
    SELECT left(facet, ${MAX_FACET_LENGTH}), tenant_id, minute, outcome, sum(calls) FROM (
      SELECT coalesce(tenant_id, '') AS tenant_id, date_bin('1 minute', ts, 'epoch') AS minute,
        outcome, actor_id, subject_id, tool, count(*) AS calls
      FROM ${db.table('audit')} WHERE ${condition} AND ${IS_CALL_SQL} GROUP BY 1, 2, 3, 4, 5, 6
    ) grouped, unnest(ARRAY['', 'actor ' || actor_id, 'subject ' || subject_id, 'tool ' || tool]) facet
    WHERE facet IS NOT NULL GROUP BY 1, 2, 3, 4
    ON CONFLICT (facet, tenant_id, minute, outcome) DO UPDATE SET calls = counts.calls + excluded.calls`
}

/** The facet whose counts answer `filters`. There is none for two different filters at once, such as actor and tool. */
export function facetOf(...filters: readonly CallFilter[]): string | undefined {
  const given = filters.flatMap((filter) => Object.entries(filter)).filter(([, value]) => value !== undefined)
  const [facet = '', ...others] = new Set(given.map(([name, value]) => `${name} ${value}`))
  return others.length === 0 && facet.length < MAX_FACET_LENGTH && !facet.includes('\0') ? facet : undefined
}
