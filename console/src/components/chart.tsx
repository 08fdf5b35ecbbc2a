import type { AuditStats, Outcome } from '../../../src/contract/audit-api.ts'
import { fullTime, plural } from '../format.ts'
import { OUTCOMES } from './outcome.tsx'

const ORDER = Object.keys(OUTCOMES) as Outcome[]
const HOUR_MS = 3_600_000

/** Calls over time, stacked by outcome. The totals beside it carry the same facts as text. */
export function Chart({
  stats: { buckets, bucketMs, totals },
  hrefOf,
}: {
  readonly stats: AuditStats
  readonly hrefOf: (outcome: Outcome) => string
}) {
  const sum = (counts: Readonly<Record<Outcome, number>>) =>
    ORDER.reduce((total, outcome) => total + counts[outcome], 0)
  const peak = Math.max(0, ...buckets.map(sum))
  const format: Intl.DateTimeFormatOptions =
    buckets.length * bucketMs > 48 * HOUR_MS
      ? { month: 'short', day: 'numeric' }
      : { weekday: 'short', hour: 'numeric', minute: '2-digit' }
  const interval =
    bucketMs < HOUR_MS ? plural(bucketMs / 60_000, 'minute') : plural(bucketMs / HOUR_MS, 'hour')
  const ticks = [buckets[0], buckets[buckets.length >> 1], buckets.at(-1)]
  return (
    <>
      <div class="totals">
        {ORDER.map((outcome) => (
          <a key={outcome} href={hrefOf(outcome)}>
            <span class="muted small">
              <span class={`swatch ${outcome}`} />
              {OUTCOMES[outcome].label}
            </span>
            <strong>
              {totals[outcome].toLocaleString('en', {
                notation: totals[outcome] < 100_000 ? 'standard' : 'compact',
              })}
            </strong>
          </a>
        ))}
      </div>
      <div
        class="chart"
        role="img"
        aria-label={`${plural(sum(totals), 'call')} over time, at most ${peak} in one interval`}
      >
        <span class="muted">
          {peak > 0 ? `${plural(peak, 'call')} in ${interval}` : 'No calls in this time'}
        </span>
        <div class="bars">
          {buckets.map((bucket) => (
            <div
              key={bucket.start}
              title={`${fullTime(bucket.start)}\n${ORDER.map((outcome) => `${bucket[outcome]} ${outcome}`).join(', ')}`}
            >
              {ORDER.filter((outcome) => bucket[outcome] > 0).map((outcome) => (
                <span
                  key={outcome}
                  class={outcome}
                  style={{ height: `${(100 * bucket[outcome]) / peak}%` }}
                />
              ))}
            </div>
          ))}
        </div>
        <div class="line muted">
          {ticks.map(
            (tick, index) =>
              tick && <span key={index}>{new Date(tick.start).toLocaleString(undefined, format)}</span>,
          )}
        </div>
      </div>
    </>
  )
}
