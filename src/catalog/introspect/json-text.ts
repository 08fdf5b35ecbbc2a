import {
  applyEdits,
  findNodeAtLocation,
  getNodeValue,
  type JSONPath,
  type Node,
  parseTree,
} from 'jsonc-parser'
import type { JsonObject } from '../../contract/json.ts'
import { isObject } from '../../util/json.ts'

const membersOf = (object: JsonObject) => Object.entries(object).filter(([, value]) => value !== undefined)

/** JSON on one line, spaced as people write it. */
function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(', ')}]`
  if (!isObject(value)) return JSON.stringify(value)
  const members = membersOf(value).map(([key, member]) => `${JSON.stringify(key)}: ${inline(member)}`)
  return members.length > 0 ? `{ ${members.join(', ')} }` : '{}'
}

/** A new `schema.json`, with a line for each field and each role. */
export function formatObjectFile(object: JsonObject): string {
  const block = (open: string, lines: string[], close: string) =>
    lines.length > 0 ? `${open}\n    ${lines.join(',\n    ')}\n  ${close}` : open + close
  const members = membersOf(object).map(([key, value]) => {
    if (key === 'fields' && Array.isArray(value)) return `"fields": ${block('[', value.map(inline), ']')}`
    if (key !== 'permissions' || !isObject(value)) return `"${key}": ${inline(value)}`
    const roles = membersOf(value).map(([role, grant]) => `"${role}": ${inline(grant)}`)
    return `"${key}": ${block('{', roles, '}')}`
  })
  return `{\n  ${members.join(',\n  ')}\n}\n`
}

/**
 * Edits JSON with comments by inserting text, so that every comment and line of its author stays as it is.
 * The library's own `modify` lays out again each line that it touches.
 */
export class JsonText {
  text: string

  constructor(text: string) {
    this.text = text
  }

  /** Sets a member of the object at `path`. One that has this value already keeps its layout. */
  set(path: JSONPath, key: string, value: unknown): void {
    const present = this.find([...path, key])
    if (present && inline(getNodeValue(present)) === inline(value)) return
    if (present) this.replace(present.offset, present.length, inline(value))
    else this.insert(this.find(path), `${JSON.stringify(key)}: ${inline(value)}`)
  }

  /** Adds to the list that is a member of the object at `path`, making the list if need be. */
  append(path: JSONPath, key: string, items: readonly unknown[]): void {
    if (items.length > 0 && !this.find([...path, key])) this.set(path, key, items)
    else for (const item of items) this.insert(this.find([...path, key]), inline(item))
  }

  find(path: JSONPath): Node | undefined {
    const tree = parseTree(this.text, [], { allowTrailingComma: true })
    return tree && findNodeAtLocation(tree, path)
  }

  private insert(container: Node | undefined, content: string): void {
    if (!container) return
    const last = container.children?.at(-1)
    if (!last) return this.replace(container.offset + 1, 0, content)
    const end = last.offset + last.length
    const lineStart = /\r?\n[ \t]*$/.exec(this.text.slice(container.offset, last.offset))?.[0]
    // A comment at the end of the last line belongs to that line.
    const [rest, comma = ''] = /^[ \t]*(,?)[ \t]*(?:\/\/.*)?(?=\r?\n)/.exec(this.text.slice(end)) ?? []
    if (!lineStart || rest === undefined) this.replace(end, 0, `,${lineStart ?? ' '}${content}`)
    else this.replace(end, rest.length, `${comma ? '' : ','}${rest}${lineStart}${content}${comma}`)
  }

  private replace(offset: number, length: number, content: string): void {
    this.text = applyEdits(this.text, [{ offset, length, content }])
  }
}
