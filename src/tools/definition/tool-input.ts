import { EngineError } from '../../contract/errors.ts'
import { andThen } from '../../util/and-then.ts'
import { isObject } from '../../util/json.ts'
import { convertText } from './exact-conversion.ts'
import type { JsonObject, JsonSchema, MaybePromise } from '../../contract/json.ts'
import { advertise, sketch } from './schema-advertise.ts'
import { bestOf, conformObject, type Issue, type ObjectForm, type Shape, shapeOf } from './schema-shape.ts'
import { isStandardSchema } from './schema-standard.ts'
import { objectOr, type Variant } from './schema-variants.ts'
import type { ParsedArguments, Tool, ToolOptions, TrustedArguments } from '../../contract/tool.ts'
import { describeIssues, issuesOf, readSchema, type Validation } from './tool-schema.ts'

const OBJECT = new Set(['object'])
const ADMIN_TOKEN = {
  type: 'string',
  description: 'The admin token. Leave it out if the host sends the X-Admin-Token header.',
}

/** How a tool's input is advertised, and how arguments become that input. */
export function toolInput(source: unknown, options: ToolOptions): Pick<Tool, 'inputSchema' | 'parse'> {
  const { name, auth = 'identity' } = options
  const schema = readSchema(source, 'input')
  // A nested object without `properties` accepts any key, but a tool without `properties` takes no arguments.
  const json = schema.json.properties || schema.json.$ref ? schema.json : { ...schema.json, properties: {} }
  const inputSchema = withCredentialArguments(advertise(json, 'input'), options)
  let shape: Shape | undefined

  function refuse(issues: readonly Issue[]): never {
    throw new EngineError('tool.invalidArguments', {
      message: `Invalid arguments for ${name}. ${describeIssues(issues)}`,
      hint: schema.opaque ? 'Correct the arguments and call again.' : `Send ${sketch(inputSchema)}.`,
    })
  }

  function parse(sent: unknown, trusted: TrustedArguments = {}): MaybePromise<ParsedArguments> {
    const args = typeof sent === 'string' ? convertText(sent, OBJECT) : (sent ?? {})
    if (!isObject(args)) refuse([{ path: [], message: 'They must be a JSON object' }])
    const adminToken = auth === 'admin' ? (trusted.adminToken ?? args.adminToken) : undefined
    const credentials = { userId: trusted.userId, adminToken }

    const issues: Issue[] = []
    shape ??= shapeOf(json)
    const request = bestOf(args, shape.objects, issues, (value, form, found, inUnion) =>
      conformObject(withCredentials(value, form, credentials), form, found, inUnion),
    )
    return issues.length > 0 ? refuse(issues) : validate(request, credentials)
  }

  function validate(request: JsonObject, credentials: Credentials): MaybePromise<ParsedArguments> {
    return andThen(schema.validate(request), (validation) => finish(validation, request, credentials))
  }

  function finish(
    validation: Validation,
    request: JsonObject,
    credentials: Credentials,
  ): MaybePromise<ParsedArguments> {
    if (!validation.issues) {
      const args = withoutAdminToken(request)
      return andThen(withTrustedUser(validation.value, source, credentials), (input) => ({ input, args }))
    }
    const issues = issuesOf(validation.issues)
    // An opaque schema does not list its keys. If it reports a credential argument as missing, add that and retry.
    const wanted = Object.entries(credentials).filter(
      ([key, value]) =>
        value !== undefined && !(key in request) && issues.some(({ path }) => path[0] === key),
    )
    if (!schema.opaque || wanted.length === 0) refuse(issues)
    return validate({ ...request, ...Object.fromEntries(wanted) }, credentials)
  }

  return { inputSchema, parse }
}

interface Credentials {
  readonly userId: string | undefined
  readonly adminToken: unknown
}

function withCredentials(
  args: JsonObject,
  form: ObjectForm,
  { userId, adminToken }: Credentials,
): JsonObject {
  let request = args
  if (userId !== undefined && ('userId' in args || form.properties.has('userId')))
    request = { ...request, userId }
  if (!form.properties.has('adminToken')) {
    // Otherwise `adminToken` stays, so that a closed schema refuses it as an unknown key.
    return adminToken !== undefined || form.others ? withoutAdminToken(request) : request
  }
  return adminToken === undefined ? request : { ...request, adminToken }
}

/**
 * A transform of the whole input could build `userId` from arguments that the caller chose. So the handler
 * gets the trusted id, passed only through the `userId` field's own schema.
 */
function withTrustedUser(input: unknown, source: unknown, { userId }: Credentials): MaybePromise<unknown> {
  if (userId === undefined || !isObject(input) || !('userId' in input)) return input
  const made = input.userId
  if ((typeof made === 'number' || typeof made === 'bigint' ? String(made) : made) === userId) return input
  const field = objectOr(objectOr(source).shape).userId
  const own = isStandardSchema(field) ? field['~standard'].validate(userId) : { value: userId }
  return andThen(own, (it) =>
    Object.assign(Object.create(Object.getPrototypeOf(input)), input, {
      userId: it.issues ? userId : it.value,
    }),
  )
}

function withoutAdminToken(args: JsonObject): JsonObject {
  if (!('adminToken' in args)) return args
  const { adminToken, ...rest } = args
  return rest
}

/** Arguments that the credential supplies are advertised as optional. */
function withCredentialArguments(schema: Variant, { auth = 'identity', delegable }: ToolOptions): JsonSchema {
  const supplied = auth === 'admin' ? 'adminToken' : 'userId'
  const properties = { ...schema.properties }
  if (auth === 'admin') properties.adminToken = ADMIN_TOKEN
  else if (properties.userId) {
    const description = `Set from your credential; leave it out${delegable ? ' unless you act for another user with the admin scope' : ''}.`
    properties.userId = { description, ...objectOr(properties.userId) }
  }
  const { required: stated = [], ...rest } = schema
  const required = stated.filter((key) => key !== supplied)
  return { ...rest, properties, ...(required.length > 0 && { required }) }
}
