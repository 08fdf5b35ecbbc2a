import type { ObjectSurface } from '../../../src/contract/object-description.ts'
import { Badge } from '../components/badge.tsx'
import { Section } from '../components/page.tsx'
import { Text } from '../components/text.tsx'
import { Fields } from '../components/value.tsx'

/** What one identity may do with an object: the grants that apply, and the fields that they leave. */
export function ObjectGrants({ object: { grants, fields } }: { readonly object: ObjectSurface }) {
  return (
    <>
      <Section title="Grants">
        {grants.map(({ role, ...grant }, index) => (
          <article class="card change" key={index}>
            <header>
              <Badge tone="accent">role</Badge>
              <strong>
                <Text>{String(role)}</Text>
              </strong>
            </header>
            <Fields values={grant} />
          </article>
        ))}
      </Section>
      <Section title="Fields">
        <dl class="card fields">
          {fields.map(({ name, type, target, primary, creatable, updatable }) => (
            <div key={name}>
              <dt class="code">
                <Text>{name}</Text>
              </dt>
              <dd class="line">
                <Text>{target ? `${type} to ${target}` : type}</Text>
                <span class="badges">
                  {primary && <Badge>key</Badge>}
                  {creatable && <Badge tone="good">create</Badge>}
                  {updatable && <Badge tone="accent">update</Badge>}
                </span>
              </dd>
            </div>
          ))}
        </dl>
      </Section>
    </>
  )
}
