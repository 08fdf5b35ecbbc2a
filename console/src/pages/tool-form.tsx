import { useEffect, useRef, useState } from 'preact/hooks'
import type { ToolDescription } from '../../../src/contract/rest.ts'
import type { ContentBlock, ToolResult } from '../../../src/contract/tool.ts'
import { isObject, parseJson } from '../../../src/util/json.ts'
import { path } from '../api.ts'
import type { Tone } from '../components/badge.tsx'
import { type Effects, Preview } from '../components/changes.tsx'
import { Labelled, Section } from '../components/page.tsx'
import { propertiesOf, readArguments, SchemaField } from '../components/schema-fields.tsx'
import { Notice } from '../components/states.tsx'
import { LongText } from '../components/text.tsx'
import { Refusal } from '../components/undo.tsx'
import { Fields } from '../components/value.tsx'
import { readForm } from '../format.ts'
import { useAction } from '../loading.ts'
import { useSession } from '../session.ts'

const VERDICTS: Readonly<Record<string, readonly [string, Tone]>> = {
  allow: ['A real call would be allowed', 'good'],
  hold: ['A real call would be held for approval', 'warn'],
  deny: ['A real call would be denied', 'bad'],
}

/** The form has its own button for a dry run, and its own field for the token. */
const ELSEWHERE = new Set(['dry_run', 'adminToken'])

interface ToolFormProps {
  readonly tool: ToolDescription
  readonly identity: string | undefined
  readonly mayAct: boolean
}

export function ToolForm({ tool, identity, mayAct }: ToolFormProps) {
  const { api } = useSession()
  const { busy, error, run } = useAction()
  const [outcome, setOutcome] = useState<{ result: ToolResult; dryRun: boolean }>()
  const properties = propertiesOf(tool.inputSchema).filter(({ name }) => !ELSEWHERE.has(name))
  const canRehearse = tool.pure && !tool.annotations?.readOnlyHint

  const answer = useRef<HTMLDivElement>(null)
  useEffect(() => {
    if (outcome || error) answer.current?.scrollIntoView({ block: 'nearest' })
  }, [outcome, error])

  function submit(event: SubmitEvent) {
    const form = readForm(event)
    const dryRun = canRehearse && event.submitter?.dataset.real === undefined
    const headers = {
      ...(identity && { 'x-weavekit-on-behalf-of': identity }),
      ...(form.token && { 'x-admin-token': form.token }),
    }
    setOutcome(undefined)
    run(async () => {
      const options = {
        body: readArguments(properties, form),
        query: { dry_run: dryRun || undefined },
        headers,
      }
      setOutcome({ result: await api.send('POST', path`/tools/${tool.name}`, options), dryRun })
    })
  }

  return (
    <>
      <form class="card padded stack" onSubmit={submit}>
        {properties.map((property) => (
          <SchemaField key={property.name} property={property} />
        ))}
        {properties.length === 0 && <p class="muted">This tool takes no arguments.</p>}
        {tool.auth === 'admin' && (
          <Labelled label="Admin token">
            <input name="token" type="password" autoComplete="off" required />
          </Labelled>
        )}
        {mayAct ? (
          // The dry run comes first, so that Enter rehearses and only a deliberate press writes.
          <div class="actions">
            {canRehearse && (
              <button type="submit" class="button primary" aria-busy={busy}>
                Dry run
              </button>
            )}
            <button
              type="submit"
              class={canRehearse ? 'button' : 'button primary'}
              data-real
              aria-busy={busy}
            >
              {tool.annotations?.readOnlyHint ? 'Run' : 'Run for real'}
            </button>
          </div>
        ) : (
          <Notice tone="plain">
            You may look at this identity’s tools, but your credential may not act for it.
          </Notice>
        )}
      </form>
      <div class="stack outcome" ref={answer}>
        {error && <Refusal error={error} />}
        {outcome && (
          <Section title={outcome.dryRun ? 'Dry run' : 'Result'}>
            {outcome.result.content.map((block, index) => (
              <Block key={index} block={block} dryRun={outcome.dryRun} />
            ))}
          </Section>
        )}
      </div>
    </>
  )
}

function Block({ block, dryRun }: { readonly block: ContentBlock; readonly dryRun: boolean }) {
  const value = block.type === 'text' ? (parseJson(block.text) ?? block.text) : block
  if (dryRun && isObject(value)) {
    const [title, tone] = VERDICTS[String(value.verdict)] ?? ['Nothing was changed', 'plain']
    return (
      <>
        <Notice tone={tone} title={title}>
          {typeof value.reason === 'string' ? <LongText>{value.reason}</LongText> : 'Nothing was changed.'}
        </Notice>
        <Preview effects={value as unknown as Effects} />
      </>
    )
  }
  return (
    <div class="card">
      <Fields values={isObject(value) ? value : { result: value }} />
    </div>
  )
}
