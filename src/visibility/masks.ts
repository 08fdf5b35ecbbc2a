import { createRedactor } from './redactor.ts'
import type { Redactor } from './redactor.ts'
import { textsIn } from './redactor.ts'
import type { Catalog } from '../catalog/model.ts'
import type { Change } from '../contract/data.ts'
import { parseJson } from '../util/json.ts'
import { replaceUnder } from './masked-keys.ts'
import type { Mask } from '../contract/policy.ts'
import type { ContentBlock, ToolResult } from '../contract/tool.ts'

const WITHHELD = '[Withheld: this content is not JSON, and may hold a masked field.]'
const LONG_NUMBER = /\d{16}/

const keepDigits = (_key: string, value: unknown, read?: { source: string }) =>
  typeof value === 'number' ? JSON.rawJSON(read!.source) : value

/** The masked text, or undefined when it is not a JSON object or array. */
function maskText(text: string, mask: Mask): string | undefined {
  const value = parseJson(text)
  if (typeof value !== 'object' || value === null) return undefined
  // JSON.parse would round a long number that the handler wrote exactly.
  return JSON.stringify(replaceUnder(LONG_NUMBER.test(text) ? JSON.parse(text, keepDigits) : value, mask))
}

function maskBlock(block: ContentBlock, mask: Mask, readMasked: boolean): ContentBlock {
  if (block.type === 'text') {
    const text = maskText(block.text, mask)
    if (text !== undefined) return { ...block, text }
  } else if (block.type === 'resource' && block.resource.text !== undefined) {
    const text = maskText(block.resource.text, mask)
    if (text !== undefined) return { ...block, resource: { ...block.resource, text } }
  }
  return readMasked ? { type: 'text', text: WITHHELD } : block
}

/** Masks by key in all JSON. Other content is withheld if the call read a masked field. */
export function maskResult(result: ToolResult, mask: Mask | undefined, readMasked: boolean): ToolResult {
  if (!mask) return result
  const { content, structuredContent, _meta } = result
  const masked = (value: object) => replaceUnder(JSON.parse(JSON.stringify(value)), mask)
  return {
    ...result,
    content: content.map((block) => maskBlock(block, mask, readMasked)),
    ...(structuredContent && { structuredContent: masked(structuredContent) }),
    ...(_meta && { _meta: masked(_meta) }),
  }
}

/**
 * Strikes the masked `values` that a call read from the free text of its refusal. Whatever the caller `sent` stays
 * where it is echoed: a gap there would confirm a guess.
 */
export function maskRedactor(values: readonly unknown[], sent: unknown): Redactor {
  const echoes = (values.length > 0 ? textsIn(sent) : [])
    .flatMap((text) => [text, JSON.stringify(text).slice(1, -1)])
    .flatMap((text) => [text, text.toLowerCase(), text.toUpperCase()].map((form) => form.trim()))
  return createRedactor(textsIn(values), '***', [...new Set(echoes)])
}

/** An id is its key's value under another name. */
export function maskId<Id>(catalog: Catalog, object: string, id: Id, mask: Mask | undefined): Id {
  const [field, ...others] = catalog.objects.get(object)?.key ?? []
  return mask && field && others.length === 0 && Object.hasOwn(mask, field.name)
    ? (mask[field.name] as Id)
    : id
}

export function maskChanges(catalog: Catalog, changes: readonly Change[], mask: Mask | undefined): Change[] {
  return changes.map((change) =>
    mask
      ? {
          ...replaceUnder(change, mask),
          id: maskId(catalog, change.object, replaceUnder(change.id, mask), mask),
        }
      : change,
  )
}
