import { EngineError } from '../../contract/errors.ts'
import type { JsonSchema } from '../../contract/json.ts'
import { isObject, jsonText, parseJson } from '../../util/json.ts'
import { isToolResult, jsonResult } from '../../util/tool-result.ts'
import { advertise } from './schema-advertise.ts'
import { isStandardSchema } from './schema-standard.ts'
import { objectOr } from './schema-variants.ts'
import type { Tool, ToolOptions, ToolResult } from '../../contract/tool.ts'
import { describeIssues, issuesOf, readSchema } from './tool-schema.ts'

/** How a tool's output is advertised, and how a handler's return value becomes a result. */
export function toolOutput({ name, outputSchema }: ToolOptions): Pick<Tool, 'outputSchema' | 'toResult'> {
  if (outputSchema === undefined) {
    return { toResult: (returned) => (isToolResult(returned) ? returned : jsonResult(returned)) }
  }
  const schema = readSchema(outputSchema, 'output')
  // JSON Schema describes the value as it is sent, so a Date must be text by then.
  const asValidated = isStandardSchema(outputSchema) ? (value: unknown) => value : asJson

  async function structure(value: unknown) {
    const validation = await schema.validate(asValidated(value))
    const structured = validation.issues ? undefined : asJson(validation.value)
    if (isObject(structured)) return structured
    throw new EngineError('tool.failed', {
      message: `The result of ${name} does not match its output schema.`,
      hint: 'This is a fault in the tool. Tell its operator.',
      cause: new Error(
        validation.issues ? describeIssues(issuesOf(validation.issues)) : 'It is not an object.',
      ),
    })
  }

  async function toResult(returned: unknown): Promise<ToolResult> {
    if (!isToolResult(returned)) {
      const structuredContent = await structure(returned)
      return { ...jsonResult(structuredContent), structuredContent }
    }
    if (returned.isError) return returned
    const text = returned.content.find((block) => block.type === 'text')?.text ?? ''
    return { ...returned, structuredContent: await structure(returned.structuredContent ?? parseJson(text)) }
  }

  return { outputSchema: advertise(schema.json, 'output'), toResult }
}

/**
 * The tool as it is listed where a policy covers it. Clients check results against the listed schema, and a
 * mask may put text or null in the place of any field.
 */
export function withMaskableOutput(tool: Tool): Tool {
  return tool.outputSchema ? { ...tool, outputSchema: withMaskableFields(tool.outputSchema) } : tool
}

function withMaskableFields(schema: JsonSchema): JsonSchema {
  const { anyOf, items, properties, additionalProperties: others } = schema
  const fields = Object.entries(objectOr(properties)).map(([name, field]) => [name, orPlaceholder(field)])
  return {
    ...schema,
    ...(Array.isArray(anyOf) && { anyOf: anyOf.map(withMaskableFields) }),
    ...(isObject(items) && { items: withMaskableFields(items) }),
    ...(isObject(properties) && { properties: Object.fromEntries(fields) }),
    ...(isObject(others) && { additionalProperties: orPlaceholder(others) }),
  }
}

function orPlaceholder(field: unknown): JsonSchema {
  const { description, ...own } = withMaskableFields(objectOr(field))
  const forms: JsonSchema[] = Array.isArray(own.anyOf) ? own.anyOf : [own]
  const lacking = ['string', 'null'].filter((type) => !forms.some((it) => it.type === type && !it.enum))
  return { description, anyOf: [...forms, ...lacking.map((type) => ({ type }))] }
}

function asJson(value: unknown): unknown {
  return JSON.parse(jsonText(value))
}
