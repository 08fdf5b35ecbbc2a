import type { ComponentChildren } from 'preact'
import { fullTime, relativeTime } from '../format.ts'
import { Icon } from './icon.tsx'

interface HeadingProps {
  readonly back?: { readonly href: string; readonly label: string }
  readonly title: ComponentChildren
  readonly badges?: ComponentChildren
  /** Actions, shown beside the title. */
  readonly children?: ComponentChildren
}

export function Heading({ back, title, badges, children }: HeadingProps) {
  return (
    <header class="heading">
      {back && (
        <a class="back" href={back.href}>
          <Icon name="back" />
          {back.label}
        </a>
      )}
      <div class="title">
        <h1>{title}</h1>
        {badges}
      </div>
      {children}
    </header>
  )
}

export function Section({
  title,
  children,
}: {
  readonly title: string
  readonly children: ComponentChildren
}) {
  return (
    <section class="stack">
      <h2>{title}</h2>
      {children}
    </section>
  )
}

export function Ago({ time }: { readonly time: string }) {
  return (
    <time dateTime={time} title={fullTime(time)}>
      {relativeTime(time)}
    </time>
  )
}

interface TabsProps {
  readonly label: string
  readonly tabs: readonly { readonly name: string; readonly href: string; readonly current: boolean }[]
}

export function Tabs({ label, tabs }: TabsProps) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ name, href, current }) => (
        <a key={name} href={href} aria-current={current ? 'true' : undefined}>
          {name}
        </a>
      ))}
    </nav>
  )
}

interface LabelledProps {
  readonly label: ComponentChildren
  readonly hint?: ComponentChildren
  readonly children: ComponentChildren
}

export function Labelled({ label, hint, children }: LabelledProps) {
  return (
    <label class="field">
      <span class="label">{label}</span>
      {children}
      {hint && <small>{hint}</small>}
    </label>
  )
}
