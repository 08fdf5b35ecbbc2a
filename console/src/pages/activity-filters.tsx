import { useState } from 'preact/hooks'
import { queryString } from '../api.ts'
import { Icon } from '../components/icon.tsx'
import { OUTCOMES } from '../components/outcome.tsx'
import { Labelled } from '../components/page.tsx'
import { fromLocalInput, readForm, TIME_INPUT, toLocalInput } from '../format.ts'
import type { Place } from '../router.ts'

const NAMES = { actor: 'Actor', subject: 'Subject', tool: 'Tool', object: 'Object' }

const CHOICES = {
  outcome: {
    label: 'Outcome',
    options: {
      '': 'Any',
      ...Object.fromEntries(Object.entries(OUTCOMES).map(([name, { label }]) => [name, label])),
    },
  },
  show: { label: 'Show', options: { '': 'Calls', row: 'Changed rows', all: 'All events' } },
}

export function activityHref(query: Place['query']): string {
  return `#/activity${queryString(query)}`
}

/** The filters live in the address, so that a view can be shared and Back undoes a change. */
export function ActivityFilters({ query }: { readonly query: Place['query'] }) {
  const [open, setOpen] = useState(false)
  const active = Object.entries(query).filter(([name, value]) => name !== 'range' && value).length

  function apply(event: Event) {
    const { from, to, ...names } = readForm(event)
    const range = from || to ? undefined : query.range
    location.hash = activityHref({ range, ...names, from: fromLocalInput(from), to: fromLocalInput(to) })
    setOpen(false)
  }

  return (
    <>
      <button type="button" class="button filter-toggle" aria-expanded={open} onClick={() => setOpen(!open)}>
        <Icon name="filter" />
        Filters{active > 0 && ` (${active})`}
      </button>
      <form
        key={JSON.stringify(query)}
        class={open ? 'filters open' : 'filters'}
        aria-label="Filters"
        onSubmit={apply}
      >
        {Object.entries(NAMES).map(([name, label]) => (
          <Labelled key={name} label={label}>
            <input
              name={name}
              defaultValue={query[name]}
              placeholder="Any"
              autoCapitalize="none"
              spellcheck={false}
            />
          </Labelled>
        ))}
        {Object.entries(CHOICES).map(([name, { label, options }]) => (
          <Labelled key={name} label={label}>
            <select name={name}>
              {Object.entries(options).map(([value, text]) => (
                <option key={value} value={value} selected={value === query[name]}>
                  {text}
                </option>
              ))}
            </select>
          </Labelled>
        ))}
        <Labelled label="From">
          <input name="from" {...TIME_INPUT} defaultValue={toLocalInput(query.from)?.slice(0, 16)} />
        </Labelled>
        <Labelled label="To">
          <input name="to" {...TIME_INPUT} defaultValue={toLocalInput(query.to)?.slice(0, 16)} />
        </Labelled>
        <div class="actions">
          {active > 0 && (
            <a class="button quiet" href={activityHref({ range: query.range })}>
              Clear
            </a>
          )}
          <button type="submit" class="button">
            Apply
          </button>
        </div>
      </form>
    </>
  )
}
