import type { Change, EnqueuedJob } from '../../../src/contract/data.ts'
import { path } from '../api.ts'
import { idText, plural } from '../format.ts'
import { Badge, OPERATION_TONES } from './badge.tsx'
import { Icon } from './icon.tsx'
import { Notice } from './states.tsx'
import { LongText, Text } from './text.tsx'
import { Fields, FoldedList, Value } from './value.tsx'

const ROWS_AT_FIRST = 20

/** "1 update in order, 2 deletes in line": every change is counted, those behind a fold too. */
function summarize(changes: readonly Change[]): string {
  const byKind = new Map<string, { change: Change; count: number }>()
  for (const change of changes) {
    const kind = `${change.operation} ${change.object}`
    byKind.set(kind, { change, count: (byKind.get(kind)?.count ?? 0) + 1 })
  }
  return Array.from(
    byKind.values(),
    ({ change, count }) => `${plural(count, change.operation)} in ${change.object}`,
  ).join(', ')
}

interface ChangesProps {
  readonly changes: readonly Change[]
  /** These have not happened, so a created row has no history and may get another key. */
  readonly preview?: boolean
}

export function Changes({ changes, preview = false }: ChangesProps) {
  if (changes.length === 0) return <p class="muted">It changes no rows that you may read.</p>
  return (
    <div class="stack">
      {changes.length > 1 && (
        <p class="muted">
          <Text>{summarize(changes)}</Text>
        </p>
      )}
      <FoldedList items={changes} first={ROWS_AT_FIRST} noun="row">
        {(change, index) => (
          <article class="card change" key={index}>
            <header>
              <Badge tone={OPERATION_TONES[change.operation]}>{change.operation}</Badge>
              <RecordName change={change} linked={!(preview && change.operation === 'create')} />
              {change.cascade && <Badge tone="warn">cascade</Badge>}
            </header>
            <Diff change={change} />
          </article>
        )}
      </FoldedList>
    </div>
  )
}

export function RecordName({
  change: { object, id },
  linked,
}: {
  readonly change: Change
  readonly linked: boolean
}) {
  const name = (
    <>
      <strong>
        <Text>{object}</Text>
      </strong>{' '}
      {id !== null && (
        <span class="code">
          <Text>{idText(id)}</Text>
        </span>
      )}
    </>
  )
  if (!linked || id === null) return <span class="record-name">{name}</span>
  return (
    <a class="record-name" href={path`#/records/${object}/${idText(id)}`}>
      {name}
    </a>
  )
}

/** One row, field by field. */
export function Diff({ change: { operation, before, after } }: { readonly change: Change }) {
  if (operation !== 'update' || !(before ?? after)) {
    const row = after ?? before
    return (
      <div class={`whole-row ${operation}`}>
        <Fields values={row ?? {}} empty="Its values were not recorded, or you may not read them." />
      </div>
    )
  }
  const names = [...new Set([...Object.keys(before ?? {}), ...Object.keys(after ?? {})])]
  const differs = (name: string) => JSON.stringify(before?.[name]) !== JSON.stringify(after?.[name])
  const same = names.filter((name) => !differs(name))
  return (
    <>
      {same.length === names.length && <p class="muted">No field that you can see changes.</p>}
      <dl class="fields diff">
        {names.filter(differs).map((name) => (
          <div key={name}>
            <dt class="code">
              <Text>{name}</Text>
            </dt>
            <dd>
              <del>
                <span class="sr-only">from </span>
                <Value value={before?.[name]} against={after?.[name]} />
              </del>
              <Icon name="arrow" />
              <ins>
                <span class="sr-only">to </span>
                <Value value={after?.[name]} against={before?.[name]} />
              </ins>
            </dd>
          </div>
        ))}
      </dl>
      {same.length > 0 && (
        <details>
          <summary>{plural(same.length, 'unchanged field')}</summary>
          <Fields values={Object.fromEntries(same.map((name) => [name, after?.[name]]))} />
        </details>
      )}
    </>
  )
}

export interface Effects {
  readonly changes: readonly Change[]
  readonly jobs?: readonly EnqueuedJob[]
  readonly warnings?: readonly string[]
}

/** All that a call would do: its rows, the jobs that it would send, and what a preview cannot see. */
export function Preview({ effects: { changes, jobs = [], warnings = [] } }: { readonly effects: Effects }) {
  return (
    <div class="stack">
      {warnings.map((warning) => (
        <Notice tone="warn" key={warning}>
          <LongText>{warning}</LongText>
        </Notice>
      ))}
      <Changes changes={changes} preview />
      <FoldedList items={jobs} first={ROWS_AT_FIRST} noun="job">
        {({ job, payload }, index) => (
          <article class="card change" key={index}>
            <header>
              <Badge tone="accent">job</Badge>
              <strong>
                <Text>{job}</Text>
              </strong>
              <span class="muted">runs afterwards, and cannot be undone</span>
            </header>
            <div class="whole-row">
              <Fields values={payload ?? {}} empty="It has no payload, or you may not read it." />
            </div>
          </article>
        )}
      </FoldedList>
    </div>
  )
}
