import type { ComponentChildren } from 'preact'
import type { Operation } from '../../../src/contract/data.ts'

export type Tone = 'good' | 'warn' | 'bad' | 'accent' | 'plain'

export const OPERATION_TONES: Readonly<Record<Operation, Tone>> = {
  create: 'good',
  update: 'accent',
  delete: 'bad',
}

export function Badge({
  tone = 'plain',
  children,
}: {
  readonly tone?: Tone
  readonly children: ComponentChildren
}) {
  return <span class={`badge ${tone}`}>{children}</span>
}
