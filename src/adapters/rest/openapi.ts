import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import type { FieldDescription, ObjectSurface } from '../../contract/object-description.ts'
import type { Tool } from '../../contract/tool.ts'
import { VERSION } from '../../util/version.ts'
import type { Route } from './route.ts'

export interface Surface {
  readonly prefix: string
  readonly tools: readonly Tool[]
  readonly objects: readonly ObjectSurface[]
  /** Routes that are the same for everyone, those that repeat for each object, and the one for each tool. */
  readonly routes: {
    readonly fixed: readonly Route[]
    readonly perObject: readonly Route[]
    readonly perTool: Route
  }
}

/** One route becomes several OpenAPI operations, one per object or tool. This is what differs between them. */
interface OperationVariant {
  readonly name?: string
  readonly description?: string | undefined
  readonly body?: JsonSchema | undefined
  readonly result?: JsonSchema | undefined
  readonly dryRun?: JsonSchema
}

const HEADERS = {
  'X-Weavekit-On-Behalf-Of': 'An identity that your credential may act for.',
  'X-Run-Id': 'Groups calls into a run, in the audit and for undo.',
  'Idempotency-Key': 'Makes a repeat of this request give the first result.',
  'X-Admin-Token': 'Needed by admin-mode tools.',
}

const ERROR = objectOf({
  error: {
    type: 'object',
    properties: {
      code: { type: 'string' },
      message: { type: 'string' },
      hint: { type: 'string' },
      approvalKey: { type: 'string', description: 'Present when the call is held for approval.' },
    },
    required: ['code', 'message'],
  },
})

const DRY_RUN = objectOf({
  dryRun: { const: true },
  verdict: { enum: ['allow', 'hold', 'deny'] },
  changes: { type: 'array', items: { type: 'object' } },
})

const CONTENT = { type: 'array', items: { type: 'object' } }

const TOOL_DRY_RUN = objectOf({
  content: { ...CONTENT, description: 'One text block, which holds a toolweave.DryRun as JSON.' },
})

/** OpenAPI 3.1 for one caller: it names no object, field or tool that they cannot use. */
export function describeApi({ prefix, tools, objects, routes }: Surface): JsonObject {
  const paths: Record<string, JsonObject> = {}
  const schemas: JsonObject = { 'toolweave.Error': ERROR, 'toolweave.DryRun': DRY_RUN }
  const toolsByName = new Map(tools.map((tool) => [tool.name, tool]))

  function add(route: Route, variant: OperationVariant, tool = toolsByName.get(route.tool ?? '')): void {
    if (route.tool && !tool) return
    const path = variant.name
      ? route.path.replace(':name', () => encodeURIComponent(variant.name ?? ''))
      : route.path
    const template = prefix + path.replace(/:(\w+)/g, '{$1}')
    paths[template] = {
      ...paths[template],
      [route.method.toLowerCase()]: operation(route, path, variant, tool),
    }
  }

  for (const object of objects) {
    const { name, description } = object
    schemas[componentName(name)] = { ...fieldsSchema(object, () => true), description }
    const variants = objectVariants(object)
    for (const route of routes.perObject) {
      if (variants[route.id]) add(route, { name, description, ...variants[route.id] })
    }
  }
  for (const tool of tools) {
    const { name, description, outputSchema } = tool
    const result = objectOf({ content: CONTENT, structuredContent: outputSchema }, ['content'])
    add(routes.perTool, { name, description, result, dryRun: TOOL_DRY_RUN }, tool)
  }
  for (const route of routes.fixed) add(route, {})

  const header = ([name, description]: [string, string]) => [
    name,
    { name, in: 'header', description, schema: { type: 'string' } },
  ]
  return {
    openapi: '3.1.0',
    info: { title: 'toolweave', version: VERSION, description: 'The routes that your credential may use.' },
    security: [{ bearer: [] }],
    paths,
    components: {
      schemas,
      parameters: Object.fromEntries(Object.entries(HEADERS).map(header)),
      responses: {
        Error: response(
          'A refusal, a failure, or a call that is held for approval.',
          schemaRef('toolweave.Error'),
        ),
      },
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } },
    },
  }
}

/** The operations that the subject may use on this object, by route id. */
function objectVariants(object: ObjectSurface): Readonly<Record<string, OperationVariant | false>> {
  const may = (operation: ObjectSurface['operations'][number]) => object.operations.includes(operation)
  const row = schemaRef(componentName(object.name))
  const page = {
    rows: { type: 'array', items: row },
    nextCursor: { type: 'string' },
    total: { type: 'integer' },
  }
  const required = object.fields.filter((field) => field.creatable && field.required).map(({ name }) => name)
  const writing = (flag: 'creatable' | 'updatable') => ({
    ...fieldsSchema(object, (field) => field[flag] === true),
    additionalProperties: false,
  })
  return {
    search: may('read') && { result: objectOf(page, ['rows']) },
    aggregate: may('read') && { result: objectOf({ rows: { type: 'array', items: { type: 'object' } } }) },
    get: may('read') && object.key.length > 0 && { result: row },
    create: may('create') && { body: { ...writing('creatable'), required }, result: row },
    update: may('update') && { body: writing('updatable'), result: row },
    delete: may('delete') && { result: objectOf({ deleted: { const: true } }) },
  }
}

function operation(
  route: Route,
  path: string,
  variant: OperationVariant,
  tool: Tool | undefined,
): JsonObject {
  const { status = 200 } = route
  const { name, description, result = { type: 'object' }, dryRun = schemaRef('toolweave.DryRun') } = variant
  const members =
    typeof route.body === 'object' && Object.keys(route.body).length > 0 ? route.body : undefined
  const whole = route.body === 'arguments' ? tool?.inputSchema : variant.body
  const body = whole ?? (members && { ...objectOf(members, []), additionalProperties: false })
  const headers = ['X-Weavekit-On-Behalf-Of']
  if (tool) headers.push('X-Run-Id')
  if (tool && route.method !== 'GET') headers.push('Idempotency-Key')
  if (tool?.auth === 'admin') headers.push('X-Admin-Token')

  const responses: JsonObject = {
    [status]: response('Done.', result),
    default: { $ref: '#/components/responses/Error' },
  }
  if (route.query?.dry_run) {
    responses[200] =
      status === 200
        ? response('Done, or a dry run.', { anyOf: [result, dryRun] })
        : response('A dry run.', dryRun)
  }
  return {
    operationId: name ? `${route.id}_${name}` : route.id,
    summary: route.summary,
    description,
    tags: [route.path.startsWith('/objects/') ? name : route.path.split('/')[1]],
    ...(tool?.auth === 'public' && { security: [{}, { bearer: [] }] }),
    parameters: [
      ...[...path.matchAll(/:(\w+)/g)].map(([, part]) => ({
        name: part,
        in: 'path',
        required: true,
        schema: { type: 'string' },
      })),
      ...Object.entries(route.query ?? {}).map(([key, known]) => ({
        name: key,
        in: 'query',
        description: known.description,
        schema: known.schema,
      })),
      ...headers.map((header) => ({ $ref: `#/components/parameters/${header}` })),
    ],
    requestBody: body && { required: whole !== undefined, content: { 'application/json': { schema: body } } },
    responses,
  }
}

function fieldsSchema(object: ObjectSurface, wanted: (field: FieldDescription) => boolean): JsonSchema {
  const property = ({ name, nullable, description }: FieldDescription) => {
    const value = object.valueSchemas[name] ?? {}
    return [
      name,
      { ...(nullable ? { anyOf: [value, { type: 'null' }] } : value), ...(description && { description }) },
    ]
  }
  return { type: 'object', properties: Object.fromEntries(object.fields.filter(wanted).map(property)) }
}

function objectOf(properties: JsonObject, required = Object.keys(properties)): JsonSchema {
  return { type: 'object', properties, required }
}

function response(description: string, schema: JsonSchema): JsonObject {
  return { description, content: { 'application/json': { schema } } }
}

function schemaRef(name: string): JsonSchema {
  return { $ref: `#/components/schemas/${name}` }
}

/** OpenAPI allows few characters in a component's name; others are spelt as their code points. */
function componentName(object: string): string {
  return object.replace(/\W/gu, (char) => `-${char.codePointAt(0)?.toString(16)}-`)
}
