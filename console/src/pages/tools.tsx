import type { ObjectSurface } from '../../../src/contract/object-description.ts'
import type { IdentitySurface, KnownIdentity, ToolDescription } from '../../../src/contract/rest.ts'
import { useState } from 'preact/hooks'
import { path, queryString } from '../api.ts'
import { Badge } from '../components/badge.tsx'
import { Heading, Labelled, Tabs } from '../components/page.tsx'
import { Await, Empty } from '../components/states.tsx'
import { LongText, Text, visible } from '../components/text.tsx'
import { readForm } from '../format.ts'
import { useLoad } from '../loading.ts'
import { useSession } from '../session.ts'
import { ObjectGrants } from './object-grants.tsx'
import { ToolForm } from './tool-form.tsx'

interface ToolsProps {
  readonly kind: 'tools' | 'objects'
  readonly name: string | undefined
  /** Whose surface it is; the person who is signed in, by default. */
  readonly identity: string | undefined
}

export function ToolsPage({ kind, name, identity }: ToolsProps) {
  const { api } = useSession()
  const [search, setSearch] = useState('')
  const surface = useLoad([identity], () => api.get<IdentitySurface>('/surface', { as: identity }))
  const suffix = queryString({ as: identity })
  const items: readonly (ToolDescription | ObjectSurface)[] = surface.data?.[kind] ?? []
  const found = items.filter((item) => item.name.toLowerCase().includes(search.trim().toLowerCase()))
  const chosen = items.find((item) => item.name === name)
  const Title = name ? 'h2' : 'h1'
  const noun = kind === 'tools' ? 'tool' : 'object'

  return (
    <div class={name ? 'split open' : 'split'}>
      <div class="master stack">
        <header class="heading">
          <Title class="title-text">Tools</Title>
          <Tabs
            label="Surface"
            tabs={[
              { name: 'Tools', href: `#/tools${suffix}`, current: kind === 'tools' },
              { name: 'Grants', href: `#/objects${suffix}`, current: kind === 'objects' },
            ]}
          />
        </header>
        <IdentityChooser
          identity={identity}
          roles={surface.data?.subject.roles}
          onChoose={(as) => location.assign(`#/${kind}${queryString({ as })}`)}
        />
        {(items.length > 20 || search) && (
          <input
            type="search"
            aria-label={`Find a ${noun}`}
            placeholder="Find by name"
            value={search}
            onInput={(event) => setSearch(event.currentTarget.value)}
          />
        )}
        <Await loaded={surface}>
          {() =>
            found.length === 0 ? (
              <Empty icon="tools" title={`No ${kind}`}>
                {search
                  ? 'No name matches. Clear the search to see them all.'
                  : 'Give one of this identity’s roles a grant in an object’s schema.json.'}
              </Empty>
            ) : (
              <ul class="card list">
                {found.map((item) => (
                  <li key={item.name}>
                    <a
                      class="row"
                      href={path`#/${kind}/${item.name}` + suffix}
                      aria-current={item === chosen ? 'true' : undefined}
                    >
                      <strong class="clip">
                        <Text>{item.name}</Text>
                      </strong>
                      <span class="clip muted small">
                        <Text>
                          {'operations' in item
                            ? item.operations.join(', ')
                            : item.description.slice(0, 160).trim()}
                        </Text>
                      </span>
                    </a>
                  </li>
                ))}
              </ul>
            )
          }
        </Await>
      </div>
      {name ? (
        <div class="detail" tabIndex={-1}>
          <Heading
            back={{ href: `#/${kind}${suffix}`, label: 'Tools' }}
            title={<Text>{name}</Text>}
            badges={chosen && <Traits item={chosen} identity={identity} />}
          />
          <Await loaded={surface}>
            {({ mayAct }) =>
              chosen ? (
                <>
                  {chosen.description && (
                    <p>
                      <LongText>{chosen.description}</LongText>
                    </p>
                  )}
                  {'operations' in chosen ? (
                    <ObjectGrants object={chosen} />
                  ) : (
                    <ToolForm key={name + suffix} tool={chosen} identity={identity} mayAct={mayAct} />
                  )}
                </>
              ) : (
                <Empty icon="tools" title={`This identity has no such ${noun}`}>
                  Choose one from the list, or look as another identity.
                </Empty>
              )
            }
          </Await>
        </div>
      ) : (
        <div class="placeholder">
          <Empty icon="tools" title={`No ${noun} is open`}>
            {kind === 'tools'
              ? 'Choose one to try it, or to rehearse it with a dry run.'
              : 'Choose one to see which rows and fields this identity may use.'}
          </Empty>
        </div>
      )}
    </div>
  )
}

function Traits({
  item,
  identity,
}: Pick<ToolsProps, 'identity'> & { readonly item: ToolDescription | ObjectSurface }) {
  const traits =
    'operations' in item
      ? item.operations
      : [item.annotations?.readOnlyHint && 'read-only', item.auth !== 'identity' && item.auth]
  return (
    <>
      {identity && <Badge tone="accent">{visible(`as ${identity}`)}</Badge>}
      {traits.map((trait) => trait && <Badge key={trait}>{trait}</Badge>)}
    </>
  )
}

interface ChooserProps {
  readonly identity: string | undefined
  readonly roles: readonly string[] | undefined
  readonly onChoose: (identity: string | undefined) => void
}

function IdentityChooser({ identity, roles, onChoose }: ChooserProps) {
  const { api, me } = useSession()
  const { data } = useLoad('identities', () =>
    api.get<{ rows: KnownIdentity[]; complete: boolean }>('/identities'),
  )
  const label = roles ? (
    <>
      View as{' '}
      <span class="muted">
        · roles: <Text>{roles.join(', ') || 'none'}</Text>
      </span>
    </>
  ) : (
    'View as'
  )
  // A directory that is a function, or is long, cannot be offered as a list.
  if (data && !data.complete) {
    return (
      <form key={identity} class="inline-form" onSubmit={(event) => onChoose(readForm(event).as)}>
        <Labelled label={label}>
          <input
            name="as"
            defaultValue={identity}
            placeholder="Yourself"
            autoCapitalize="none"
            spellcheck={false}
          />
        </Labelled>
        <button type="submit" class="button">
          View
        </button>
      </form>
    )
  }
  const references = new Set([
    ...(data?.rows ?? []).map((row) => row.reference),
    ...(identity ? [identity] : []),
  ])
  return (
    <Labelled label={label}>
      <select value={identity ?? ''} onChange={(event) => onChoose(event.currentTarget.value)}>
        <option value="">{visible(me.subject.id)} (you)</option>
        {[...references].map((reference) => (
          <option key={reference} value={reference}>
            {visible(reference)}
          </option>
        ))}
      </select>
    </Labelled>
  )
}
