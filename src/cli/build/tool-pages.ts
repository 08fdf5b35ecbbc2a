import type { JsonSchema } from '../../contract/json.ts'
import type { Tool } from '../../contract/tool.ts'
import { isObject } from '../../util/json.ts'
import { code, prose, table } from './markdown.ts'

const AUTH_MEANING = {
  identity: 'needs a credential',
  admin: 'needs the admin token',
  public: 'needs no credential',
}
const CONSTRAINTS = [
  'default',
  'format',
  'minimum',
  'exclusiveMinimum',
  'maximum',
  'exclusiveMaximum',
  'multipleOf',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
]
const FORMAT_EXAMPLES: Readonly<Record<string, string>> = {
  email: 'ada@example.com',
  uri: 'https://example.com/',
  uuid: '00000000-0000-4000-8000-000000000000',
  date: '2030-01-31',
  'date-time': '2030-01-31T12:00:00Z',
}

/** An index and a page for each tool, by file name. The same tools always give the same text. */
export function toolPages(tools: readonly Tool[]): Map<string, string> {
  const sorted = tools.toSorted((a, b) => (a.name < b.name ? -1 : 1))
  const rows = sorted.map(({ name, auth, description }) => [
    `[${code(name)}](${name}.md)`,
    auth,
    prose(description.split(/(?<=\.)\s/, 1)[0] ?? ''),
  ])
  return new Map([
    ['README.md', `# Tools\n\n${table(['Tool', 'Auth', 'Purpose'], rows)}\n`],
    ...sorted.map((tool) => [`${tool.name}.md`, toolPage(tool)] as const),
  ])
}

function toolPage(tool: Tool): string {
  const yesNo = (flag: boolean | undefined) => (flag ? 'yes' : 'no')
  const hints = Object.entries(tool.annotations ?? {}).map(([name, value]) => code(`${name}: ${value}`))
  const facts = [
    ['Auth', `${code(tool.auth)}: ${AUTH_MEANING[tool.auth]}`],
    [
      'Scope',
      tool.requiredScope
        ? code(tool.requiredScope)
        : 'none of its own; data needs `records:read` or `records:write`',
    ],
    ['Roles', tool.roles ? tool.roles.map(code).join(', ') || 'nobody' : 'any'],
    ['Delegable', yesNo(tool.delegable)],
    ['Pure', yesNo(tool.pure)],
    ['Undoable', yesNo(tool.undoable)],
    ...(tool.timeoutMs ? [['Time limit', `${tool.timeoutMs} ms`]] : []),
    ...(hints.length > 0 ? [['Annotations', hints.join(', ')]] : []),
  ]
  const example = JSON.stringify(
    { name: tool.name, arguments: exampleOf(tool.inputSchema, 'value') },
    null,
    2,
  )
  const sections = [
    `# ${code(tool.name)}`,
    prose(tool.description),
    table(['Property', 'Value'], facts),
    '## Input',
    fieldTable(tool.inputSchema) ?? 'No arguments.',
    '## Output',
    (tool.outputSchema && fieldTable(tool.outputSchema)) ?? 'No fields are declared.',
    '## Example',
    // Not marked as JSON, because a formatter would reformat the block and make the page stale.
    `\`\`\`text\n${example}\n\`\`\``,
  ]
  return `${sections.join('\n\n')}\n`
}

const schemaAt = (value: unknown): JsonSchema => (isObject(value) ? value : {})
const listAt = (value: unknown): unknown[] => (Array.isArray(value) ? value : [])
const variantsOf = (schema: JsonSchema) => listAt(schema.anyOf ?? schema.oneOf).map(schemaAt)

function propertiesOf(schema: JsonSchema) {
  return Object.entries(schemaAt(schema.properties)).map(([name, value]) => ({
    name,
    schema: schemaAt(value),
    required: listAt(schema.required).includes(name),
  }))
}

function fieldTable(schema: JsonSchema): string | undefined {
  const rows = fieldRows(schema, '')
  return rows.length > 0 ? table(['Field', 'Type', 'Required', 'Notes'], rows) : undefined
}

function fieldRows(parent: JsonSchema, prefix: string): string[][] {
  return propertiesOf(parent).flatMap(({ name, schema, required }) => [
    [code(prefix + name), typeOf(schema), required ? 'yes' : 'no', notesOf(schema)],
    ...fieldRows(schema, `${prefix}${name}.`),
    ...fieldRows(schemaAt(schema.items), `${prefix}${name}[].`),
  ])
}

function typeOf(schema: JsonSchema): string {
  const choices = 'const' in schema ? [schema.const] : listAt(schema.enum)
  if (choices.length > 0) return choices.map((choice) => code(JSON.stringify(choice))).join(', ')
  if (schema.type === 'array') return `list of ${typeOf(schemaAt(schema.items))}`
  return typeof schema.type === 'string'
    ? schema.type
    : [...new Set(variantsOf(schema).map(typeOf))].join(' or ') || 'any'
}

function notesOf(schema: JsonSchema): string {
  // Zod bounds every integer by the safe range, and gives each format a long pattern. Neither tells a reader much.
  const shown = [...CONSTRAINTS, ...(schema.format ? [] : ['pattern'])].filter(
    (key) => key in schema && Math.abs(Number(schema[key])) !== Number.MAX_SAFE_INTEGER,
  )
  const description = typeof schema.description === 'string' ? [prose(schema.description)] : []
  return [...description, ...shown.map((key) => code(`${key}: ${JSON.stringify(schema[key])}`))].join(' ')
}

/** The schema's own example where it has one, and otherwise a value of the right shape. */
function exampleOf(schema: JsonSchema, name: string): unknown {
  const stated = listAt(schema.examples)[0] ?? schema.default ?? schema.const ?? listAt(schema.enum)[0]
  if (stated !== undefined) return stated
  switch (schema.type) {
    case 'object':
      return Object.fromEntries(
        propertiesOf(schema)
          .filter(({ required }) => required)
          .map((field) => [field.name, exampleOf(field.schema, field.name)]),
      )
    case 'array':
      return [exampleOf(schemaAt(schema.items), name)]
    case 'integer':
    case 'number':
      return Math.min(
        Math.max(1, Number(schema.minimum ?? 1), Number(schema.exclusiveMinimum ?? 0) + 1),
        Number(schema.maximum ?? Infinity),
      )
    case 'boolean':
      return true
    default: {
      const [variant] = variantsOf(schema)
      return variant ? exampleOf(variant, name) : (FORMAT_EXAMPLES[String(schema.format)] ?? `<${name}>`)
    }
  }
}
