import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { JsonSchema, MaybePromise } from '../../contract/json.ts'
import { isObject } from '../../util/json.ts'
import { jsonSchemaValidator } from './schema-json.ts'
import type { Issue } from './schema-shape.ts'
import { isStandardSchema, jsonSchemaOf } from './schema-standard.ts'
import { variantsOf } from './schema-variants.ts'

export type Validation = StandardSchemaV1.Result<unknown>

/** A tool's input or output schema, whichever way it was written. */
export interface ToolSchema {
  readonly json: JsonSchema
  /** Its library could not describe it, so only validation can tell which keys it takes. */
  readonly opaque: boolean
  readonly validate: (value: unknown) => MaybePromise<Validation>
}

const SHOWN_ISSUES = 5
const SHOWN_CHARACTERS = 300

export function readSchema(schema: unknown, io: 'input' | 'output'): ToolSchema {
  if (isStandardSchema(schema)) {
    const standard = schema['~standard']
    const json = describedSide(schema, io) ?? describedSide(schema, 'output')
    return {
      json: json ?? { type: 'object', additionalProperties: true },
      opaque: json === undefined,
      validate: (value) => standard.validate(value),
    }
  }
  if (!isObject(schema)) throw new Error('It must be a Zod schema, another Standard Schema, or JSON Schema.')
  if ([...Object.values(schema), ...Object.values(schema.properties ?? {})].some(isStandardSchema)) {
    throw new Error('It is a plain object that holds schemas. Wrap them: z.object({ … }).')
  }
  if (schema.$async) throw new Error('"$async" is not supported. Remove it.')
  return { json: schema, opaque: false, validate: jsonSchemaValidator(schema) }
}

/** `z.unknown().pipe(z.object(…))` says nothing on its input side, and a transform nothing on its output side. */
function describedSide(schema: StandardSchemaV1, io: 'input' | 'output'): JsonSchema | undefined {
  const json = jsonSchemaOf(schema, io)
  return json && variantsOf(json, json).some(({ type }) => type !== undefined) ? json : undefined
}

export function issuesOf(issues: readonly StandardSchemaV1.Issue[]): Issue[] {
  return issues.map(({ path = [], message }) => ({
    path: path.map((step) => (typeof step === 'object' ? step.key : step)),
    message,
  }))
}

export function describeIssues(issues: readonly Issue[]): string {
  const lines = issues.slice(0, SHOWN_ISSUES).map(({ path, message }) => {
    const place = path.map(String).join('.').slice(0, SHOWN_CHARACTERS)
    return `${place ? `${place}: ` : ''}${message.slice(0, SHOWN_CHARACTERS).replace(/\.$/, '')}`
  })
  const more = issues.length > SHOWN_ISSUES ? `; and ${issues.length - SHOWN_ISSUES} more` : ''
  return `${[...new Set(lines)].join('; ')}${more}`.replace(/[^?]$/, '$&.')
}
