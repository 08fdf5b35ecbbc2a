import type { JsonObject, JsonSchema } from '../../../src/contract/json.ts'
import { isObject } from '../../../src/util/json.ts'
import { Labelled } from './page.tsx'
import { Text, visible } from './text.tsx'

interface Property {
  readonly name: string
  readonly schema: JsonSchema
  readonly required: boolean
}

export function propertiesOf({ properties, required }: JsonSchema): Property[] {
  return Object.entries(isObject(properties) ? properties : {}).map(([name, schema]) => ({
    name,
    schema: isObject(schema) ? schema : {},
    required: Array.isArray(required) && required.includes(name),
  }))
}

/** Turns a form's texts into arguments. An optional field that was left empty is left out. */
export function readArguments(
  properties: readonly Property[],
  form: Readonly<Record<string, string | undefined>>,
): JsonObject {
  const given = properties.filter(({ name }) => form[inputName(name)])
  return Object.fromEntries(
    given.map((property) => [property.name, readValue(property, form[inputName(property.name)] ?? '')]),
  )
}

function readValue({ name, schema }: Property, text: string): unknown {
  if (schema.type === 'string' && !optionsOf(schema)) return text
  // A number that a float cannot hold goes as its text, for the server to take exactly or refuse.
  if (/^[-\d.]+$/.test(text) && String(Number(text)) !== text) return text
  try {
    return JSON.parse(text)
  } catch {
    if (schema.type === 'object' || schema.type === 'array') throw new Error(`"${name}" must be valid JSON.`)
    return text
  }
}

function optionsOf(schema: JsonSchema): readonly unknown[] | undefined {
  if (Array.isArray(schema.enum)) return schema.enum
  return schema.type === 'boolean' ? [true, false] : undefined
}

// A control named `action` or `id` would replace that property of its form.
function inputName(name: string): string {
  return `argument:${name}`
}

export function SchemaField({ property: { name, schema, required } }: { readonly property: Property }) {
  const options = optionsOf(schema)
  const shared = { name: inputName(name), required }
  const isJson = schema.type === 'object' || schema.type === 'array'
  const fallback = schema.default === undefined ? undefined : JSON.stringify(schema.default)
  const label = (
    <>
      <span class="code">
        <Text>{name}</Text>
      </span>{' '}
      <span class="muted">
        {[isJson ? 'JSON' : schema.type, !required && 'optional'].filter(Boolean).join(', ')}
      </span>
    </>
  )
  return (
    <Labelled
      label={label}
      hint={typeof schema.description === 'string' && <Text>{schema.description}</Text>}
    >
      {options ? (
        <select {...shared}>
          <option value="" label={fallback ?? (required ? 'Choose…' : 'Not set')} />
          {options.map((option) => (
            <option key={JSON.stringify(option)} value={JSON.stringify(option)}>
              {visible(String(option))}
            </option>
          ))}
        </select>
      ) : isJson ? (
        <textarea
          {...shared}
          class="code"
          rows={2}
          placeholder={fallback ?? (schema.type === 'array' ? '[]' : '{}')}
          autoCapitalize="none"
          spellcheck={false}
        />
      ) : (
        <input {...shared} placeholder={fallback} autoCapitalize="none" autoComplete="off" />
      )}
    </Labelled>
  )
}
