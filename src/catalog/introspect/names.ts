import { MAX_NAME_BYTES } from '../files/declaration.ts'
import { isFieldName } from '../files/field.ts'
import type { PhysicalColumn, TableName } from '../physical/model.ts'

/** `OrderItem`, `HTTPLog` and `order items` become `order_item`, `http_log` and `order_items`. */
export function snakeCase(name: string): string {
  return name
    .replace(/(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})/gu, '_')
    .toLowerCase()
    .replace(/[^\p{L}\p{M}\p{N}_]+/gu, ' ')
    .trim()
    .replaceAll(' ', '_')
}

function fit(name: string, suffix = ''): string {
  const room = new Uint8Array(MAX_NAME_BYTES - suffix.length)
  return name.slice(0, new TextEncoder().encodeInto(name, room).read) + suffix
}

/** Takes the first of the choices that is free, or else the last with a number, and marks it taken. */
function claim(choices: readonly string[], taken: Set<string>): string {
  let name = choices.map((choice) => fit(choice)).find((choice) => !taken.has(choice))
  for (let count = 2; name === undefined || taken.has(name); count++)
    name = fit(choices.at(-1) ?? '', `_${count}`)
  taken.add(name)
  return name
}

export function nameObject(table: TableName & { readonly visible: boolean }, taken: Set<string>): string {
  const plain = snakeCase(table.name).replace(/^(?:\p{M}+|__proto__$)/u, '') || 'table'
  return claim(table.visible ? [plain] : [plain, snakeCase(`${table.schema} ${plain}`)], taken)
}

/** A field takes its column's name if that is a valid, free field name. */
export function nameField(column: string, taken: Set<string>, columns: readonly PhysicalColumn[]): string {
  const plain = isFieldName(column) ? column : column.replace(/^\$+|^__(?=proto__$)/, '').replaceAll('.', '_')
  const others = columns.map(({ name }) => name).filter((name) => name !== column)
  const name = claim([plain && isFieldName(plain) ? plain : 'field'], new Set([...taken, ...others]))
  taken.add(name)
  return name
}

/** Whether a pattern, in which `*` stands for any text, matches one of the names. */
export function matcher(pattern: string): (names: readonly string[]) => boolean {
  const expression = new RegExp(`^${pattern.split('*').map(RegExp.escape).join('.*')}$`, 's')
  return (names) => names.some((name) => expression.test(name))
}
