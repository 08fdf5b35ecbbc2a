import type { ComponentChildren } from 'preact'
import type { ErrorBody } from '../../../src/contract/errors.ts'
import { type Loaded, type Paged, useAction } from '../loading.ts'
import type { Tone } from './badge.tsx'
import { Icon, type IconName } from './icon.tsx'
import { LongText } from './text.tsx'

const ICONS: Readonly<Record<Tone, IconName>> = {
  good: 'check',
  warn: 'alert',
  bad: 'alert',
  accent: 'info',
  plain: 'info',
}

interface NoticeProps {
  readonly tone: Tone
  readonly title?: ComponentChildren
  readonly children?: ComponentChildren
}

export function Notice({ tone, title, children }: NoticeProps) {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon name={ICONS[tone]} />
      <div>
        {title && <strong>{title}</strong>}
        {children && <div>{children}</div>}
      </div>
    </div>
  )
}

export function Failure({
  error,
  retry,
}: {
  readonly error: ErrorBody | undefined
  readonly retry?: () => void
}) {
  if (!error) return null
  return (
    <Notice tone="bad" title={<LongText>{error.message}</LongText>}>
      {error.hint && <LongText>{error.hint}</LongText>}{' '}
      {retry && (
        <button type="button" class="link" onClick={retry}>
          Try again
        </button>
      )}
    </Notice>
  )
}

interface EmptyProps {
  readonly icon: IconName
  readonly title: string
  readonly children: ComponentChildren
}

export function Empty({ icon, title, children }: EmptyProps) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  )
}

export function Skeleton() {
  return (
    <div class="skeleton" role="status">
      <span class="sr-only">Loading</span>
      <div />
      <div />
      <div />
    </div>
  )
}

/** Shows loading and failure, and keeps what was loaded in view when a refresh fails. */
export function Await<T>({
  loaded,
  children,
}: {
  readonly loaded: Loaded<T>
  readonly children: (data: T) => ComponentChildren
}) {
  const { data, error, reload } = loaded
  if (data === undefined && !error) return <Skeleton />
  return (
    <>
      <Failure error={error} retry={reload} />
      {data !== undefined && children(data)}
    </>
  )
}

interface PagedListProps<T> {
  readonly pages: Paged<T>
  readonly empty: ComponentChildren
  readonly class?: string
  readonly children: (row: T) => ComponentChildren
}

export function PagedList<T>({ pages, empty, class: className = 'card list', children }: PagedListProps<T>) {
  const { busy, error, run } = useAction()
  const { more } = pages
  return (
    <Await loaded={pages}>
      {(rows) => (
        <>
          {rows.length > 0 ? <ul class={className}>{rows.map(children)}</ul> : !more && empty}
          <Failure error={error} />
          {more && (
            <button type="button" class="button more" aria-busy={busy} onClick={() => run(more)}>
              Show older
            </button>
          )}
        </>
      )}
    </Await>
  )
}
