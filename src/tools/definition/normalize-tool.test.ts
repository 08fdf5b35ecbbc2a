import * as fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import * as mini from 'zod/mini'
import { z as z3 } from 'zod/v3'
import { errorOf, errorResult, textResult } from '../../util/tool-result.ts'
import { checkTool, normalizeTool } from './normalize-tool.ts'

const handler = () => null
const toolOf = (inputSchema, options = {}) =>
  normalizeTool({ name: 'probe', description: 'A probe', inputSchema, handler, ...options })
const parse = async (schema, args, trusted?, options?) => toolOf(schema, options).parse(args, trusted)
const object = (properties, more = {}) => ({ type: 'object', properties, ...more })
const text = { type: 'string' }

const orderSchemas = {
  'Zod 4': z.object({
    n: z.int(),
    ok: z.boolean().optional(),
    to: z.object({ city: z.string() }).optional(),
  }),
  'zod/mini': mini.object({
    n: mini.int(),
    ok: mini.optional(mini.boolean()),
    to: mini.optional(mini.object({ city: mini.string() })),
  }),
  'Zod 3': z3.object({
    n: z3.number().int(),
    ok: z3.boolean().optional(),
    to: z3.object({ city: z3.string() }).optional(),
  }),
  'JSON Schema': object(
    { n: { type: 'integer' }, ok: { type: 'boolean' }, to: { $ref: '#/$defs/place' } },
    { required: ['n'], $defs: { place: object({ city: text }, { required: ['city'] }) } },
  ),
}

describe.each(Object.entries(orderSchemas))('%s', (_, schema) => {
  test('is advertised in one form', () => {
    expect(toolOf(schema).inputSchema).toEqual({
      type: 'object',
      properties: {
        n: { type: 'integer' },
        ok: { type: 'boolean' },
        to: { type: 'object', properties: { city: text }, required: ['city'], additionalProperties: false },
      },
      required: ['n'],
      additionalProperties: false,
    })
  })

  test('converts exact text at once, and leaves the request as it was', () => {
    const sent = Object.freeze({ n: '42', ok: 'true', to: '{"city":"42"}' })
    const converted = { n: 42, ok: true, to: { city: '42' } }
    expect(toolOf(schema).parse(sent)).toEqual({ input: converted, args: converted })
  })

  test.each(['', '4.2', ' 42', '042', '0x10', '1e3', '9007199254740993', 2 ** 53 + 2, null])(
    'refuses %j as an integer',
    async (n) => {
      await expect(parse(schema, { n })).rejects.toMatchObject({
        code: 'tool.invalidArguments',
        message: expect.stringContaining('n: '),
        hint: 'Send { n: integer, ok?: boolean, to?: { city: string } }.',
      })
    },
  )

  test('refuses unknown keys at any depth, and names the nearest', async () => {
    await expect(parse(schema, { n: 1, okk: true })).rejects.toThrow(
      'okk: is not a known key. Did you mean "ok"?',
    )
    await expect(parse(schema, { n: 1, to: { city: 'a', cty: 'b' } })).rejects.toThrow('to.cty')
    await expect(parse(schema, JSON.parse('{"n":1,"__proto__":{}}'))).rejects.toThrow('__proto__')
  })
})

describe('unknown keys', () => {
  test.each([
    [z.looseObject({ a: z.string() }), { a: 'x', b: 1 }],
    [z.object({ m: z.record(z.string(), z.number()) }), { m: { any: 1 } }],
    [object({ a: text }, { additionalProperties: true }), { b: 1 }],
    [object({ filter: { type: 'object' } }), { filter: { a: { b: '1' } } }],
    [object({}, { patternProperties: { '^x-': text } }), { 'x-a': 'b' }],
    [{ allOf: [object({ a: text }), object({ b: text })] }, { a: 'x', b: 'y' }],
    [z.intersection(z.object({ a: z.string() }), z.object({ b: z.string() })), { a: 'x', b: 'y' }],
  ])('pass where the schema allows them (%#)', async (schema, args) => {
    expect((await parse(schema, args)).input).toEqual(args)
  })

  test.each([
    [z.object({}), { a: 1 }],
    [{ type: 'object' }, { a: 1 }],
    [z.object({ rows: z.array(z.object({ a: z.int() })) }), { rows: [{ a: 1 }, { a: 1, b: 2 }] }],
    [z.union([z.object({ a: z.int() }), z.object({ b: z.int() })]), { a: 1, b: 2 }],
    [z.object({ a: z.int() }).transform((it) => it), { a: 1, b: 2 }],
  ])('are refused elsewhere (%#)', async (schema, args) => {
    await expect(parse(schema, args)).rejects.toThrow('is not a known key')
  })
})

test.each([
  z.object({ tags: z.array(z.string()).nullish() }),
  z.object({ tags: z.array(z.string()).nullable().default(null) }),
  object({ tags: { type: ['array', 'null'], items: text } }),
  object({ tags: { anyOf: [{ type: 'array', items: text }, { type: 'null' }], default: null } }),
])('an optional list is advertised with one type, and still takes null (%#)', async (schema) => {
  expect(toolOf(schema).inputSchema.properties).toEqual({ tags: { type: 'array', items: text } })
  expect((await parse(schema, { tags: null })).input).toEqual({ tags: null })
})

describe('conversion', () => {
  const tagged = z.discriminatedUnion('kind', [
    z.object({ kind: z.literal('count'), value: z.number() }),
    z.object({ kind: z.literal('label'), value: z.string() }),
  ])

  test('follows the tag of a union', async () => {
    expect((await parse(tagged, { kind: 'count', value: '7' })).args.value).toBe(7)
    expect((await parse(tagged, { kind: 'label', value: '7' })).args.value).toBe('7')
    await expect(parse(tagged, { kind: 'label' })).rejects.toThrow('value: is required')
  })

  test('leaves text that the schema also takes as text', async () => {
    const schema = object({ id: { type: ['string', 'number', 'object'] }, any: {} })
    expect((await parse(schema, { id: '42', any: 'true' })).args).toEqual({ id: '42', any: 'true' })
  })

  test('keeps every number, and refuses digits that a double would lose', async () => {
    const tool = toolOf(z.object({ x: z.number() }))
    await fc.assert(
      fc.property(fc.integer({ min: -1e12, max: 1e12 }), (cents) => {
        expect(tool.parse({ x: (cents / 100).toFixed(2) }).args.x).toBe(cents / 100)
      }),
      { seed: 1 },
    )
    expect(() => tool.parse({ x: '0.1000000000000000000001' })).toThrow('x: ')
  })

  test('refuses JSON text that nests past the depth limit', async () => {
    const list = '['.repeat(100) + ']'.repeat(100)
    await expect(parse(object({ list: { type: 'array' } }), { list })).rejects.toThrow('must be array')
  })

  test('gives defaults to the handler and keeps them out of the request', async () => {
    expect(await parse(object({ n: { type: 'integer', default: 5 } }), undefined)).toEqual({
      input: { n: 5 },
      args: {},
    })
  })
})

describe('userId', () => {
  const owned = z.object({ userId: z.string(), note: z.string().optional() })
  const handWritten = {
    '~standard': {
      version: 1,
      vendor: 'hand',
      validate: async (value) =>
        value.userId ? { value } : { issues: [{ message: 'missing', path: [{ key: 'userId' }] }] },
    },
  }
  const wrappings = {
    plain: owned,
    optional: owned.partial(),
    transform: owned.transform((it) => ({ ...it })),
    pipe: owned.pipe(owned),
    'pipe from unknown': z.unknown().pipe(owned),
    preprocess: z.preprocess((it) => it, owned),
    'async refinement': owned.refine(async () => true),
    lazy: z.lazy(() => owned),
    union: z.union([z.object({ other: z.string() }), owned]),
    intersection: z.intersection(owned, z.object({})),
    'Zod 3 effects': z3.object({ userId: z3.string() }).transform((it) => it),
    'JSON Schema': object({ userId: text }, { required: ['userId'] }),
    'JSON Schema reference': { $ref: '#/$defs/a', $defs: { a: { oneOf: [object({ userId: text })] } } },
    'a schema that cannot describe itself': handWritten,
  }

  test.each(Object.entries(wrappings))('comes from the credential: %s', async (_, schema) => {
    for (const args of [{ userId: 'forged' }, { userId: 7 }, {}, '{"userId":"forged"}']) {
      expect(await parse(schema, args, { userId: 'alice' })).toEqual({
        input: { userId: 'alice' },
        args: { userId: 'alice' },
      })
    }
    expect(toolOf(schema).inputSchema.required ?? []).not.toContain('userId')
  })

  test('cannot be smuggled through a loose schema or a rename', async () => {
    const renamed = z.object({ user: z.string() }).transform(({ user }) => ({ userId: user }))
    expect((await parse(renamed, { user: 'forged' }, { userId: 'alice' })).input).toEqual({ userId: 'alice' })
    expect((await parse(z.looseObject({}), { userId: 'forged' }, { userId: 'alice' })).input).toEqual({
      userId: 'alice',
    })
  })

  test('survives a transform that spreads other arguments, and keeps its own transform', async () => {
    const spread = owned
      .extend({ more: z.looseObject({}) })
      .transform(({ more, ...rest }) => ({ ...rest, ...more }))
    expect((await parse(spread, { more: { userId: 'forged' } }, { userId: 'alice' })).input).toEqual({
      userId: 'alice',
    })
    const shouted = z.object({ userId: z.string().toUpperCase() })
    expect((await parse(shouted, { userId: 'forged' }, { userId: 'alice' })).input).toEqual({
      userId: 'ALICE',
    })
  })

  const aliased = owned.extend({ alias: z.string() })
  const prefer = (it) => ({ userId: it.alias.trim().toLowerCase() })

  test.each([
    ['transform', aliased.transform(prefer)],
    ['async transform', aliased.transform(async (it) => prefer(it))],
    ['pipe', aliased.pipe(z.transform(prefer))],
    ['overwrite', aliased.overwrite(prefer)],
    ['preprocess', z.preprocess(prefer, z.looseObject({ userId: z.string() }))],
  ])('cannot be derived from another argument by a %s', async (_, schema) => {
    expect((await parse(schema, { alias: ' BOB' }, { userId: 'alice' })).input).toEqual({ userId: 'alice' })
  })

  test.each([
    [z.object({ userId: z.coerce.number() }).transform((it) => it), 7],
    [z.object({ userId: z.string().transform(async (id) => `user:${id}`) }), 'user:7'],
  ])('takes the form that its field gives it (%#)', async (schema, userId) => {
    expect((await parse(schema, { userId: '8' }, { userId: '7' })).input).toEqual({ userId })
  })

  test('is not added to a tool that does not declare it', async () => {
    expect((await parse(z.object({}).strict(), {}, { userId: 'alice' })).input).toEqual({})
  })
})

describe('adminToken', () => {
  const admin = { auth: 'admin' }

  test('reaches a handler only if declared, and is never part of the request', async () => {
    const declared = z.object({ adminToken: z.string(), userId: z.string() })
    expect(await parse(declared, { userId: 'bob' }, { adminToken: 's' }, admin)).toEqual({
      input: { adminToken: 's', userId: 'bob' },
      args: { userId: 'bob' },
    })
    for (const schema of [z.object({}), z.looseObject({}), object({})]) {
      expect(await parse(schema, { adminToken: 's' }, {}, admin)).toEqual({ input: {}, args: {} })
    }
  })

  test('is advertised, as optional, only for admin tools', async () => {
    const { inputSchema } = toolOf(z.object({ adminToken: z.string() }), admin)
    expect(inputSchema.required).toBeUndefined()
    expect(toolOf(z.object({}), admin).inputSchema.properties).toHaveProperty('adminToken')
    expect(toolOf(z.object({})).inputSchema.properties).toEqual({})
    await expect(parse(z.object({ adminToken: z.string() }), {}, { adminToken: 's' })).rejects.toThrow(
      'adminToken',
    )
  })
})

describe('advertised schemas', () => {
  test('hold nothing that hosts reject', async () => {
    const node = z.object({
      name: z.string().nullable(),
      pair: z.tuple([z.string(), z.number()]).optional(),
      get children() {
        return z.array(node).optional()
      },
    })
    const tool = toolOf(z.union([node, z.object({ name: z.int() })]))
    expect(JSON.stringify(tool.inputSchema)).not.toMatch(/\$ref|\$schema|\$defs|prefixItems|"type":\[/)
    expect(tool.inputSchema).toMatchObject({ type: 'object', required: ['name'] })
    expect(tool.inputSchema).not.toHaveProperty('anyOf')
    const deep = { name: 'a', children: [{ name: null, children: [{ name: 'c', extra: 1 }] }] }
    expect(() => tool.parse(deep)).toThrow('children.0.children.0.extra')
  })

  test('give each list items, and keep the null of one that is required', () => {
    const { properties } = toolOf(
      object({ a: { type: 'array' }, b: { type: ['array', 'null'], items: text } }, { required: ['b'] }),
    ).inputSchema
    expect(properties).toEqual({
      a: { type: 'array', items: {} },
      b: { anyOf: [{ type: 'array', items: text }, { type: 'null' }] },
    })
  })
})

describe('a bad definition', () => {
  const names = [...'abcdefghijklmnop']
  const links = () => object(Object.fromEntries(names.map((name) => [name, { $ref: `#/$defs/${name}` }])))
  const tangled = { ...links(), $defs: Object.fromEntries(names.map((name) => [name, links()])) }

  test.each([
    [{ name: 'Refund-Order' }, 'must match ^[a-z][a-z0-9_]*$'],
    [{ role: ['admin'] }, '"role" is not a known option. Did you mean "roles"?'],
    [{ roles: 'admin' }, '"roles" must be a list'],
    [{ auth: 'none' }, '"auth" must be'],
    [{ auth: 'public', requiredScope: 'a' }, 'A public tool needs no credential'],
    [{ timeoutMs: 0 }, '"timeoutMs" must be'],
    [{ annotations: { readonlyHint: true } }, 'Did you mean "readOnlyHint"?'],
    [{ handler: undefined, execute: handler }, '"inputSchema" with "handler"'],
    [{ inputSchema: { id: z.string() } }, 'z.object'],
    [{ inputSchema: z.string() }, 'must describe an object'],
    [{ inputSchema: z.object({ at: z.date() }) }, 'z.coerce.date()'],
    [{ inputSchema: object({ 'first name': text }) }, 'property name "first name"'],
    [{ inputSchema: object({ a: { type: 'text' } }) }, '"text" is not a type'],
    [{ inputSchema: object({ a: { $ref: 'other.json' } }) }, 'does not point into the schema'],
    [{ inputSchema: object({ a: { type: 'string', minLength: 'x' } }) }, 'minLength must be integer'],
    [{ inputSchema: object({ a: { type: 'string', pattern: '(' } }) }, 'Invalid regular expression'],
    [{ inputSchema: object({ a: { ...text, required: true } }) }, '"required" must be a list'],
    [{ inputSchema: tangled }, 'over 10000 parts'],
    [{ outputSchema: z.array(z.string()) }, 'its outputSchema cannot be used'],
  ])('is refused with the reason (%#)', (options, reason) => {
    expect(() => checkTool(toolOf(z.object({}), options))).toThrow(reason)
  })
})

test('each spelling is called in its own way', () => {
  const ctx = { args: { a: 1 } }
  const echo = (...received) => received
  const run = (parts) => normalizeTool({ name: 'a', description: 'A', ...parts }).run('input', ctx)
  expect(run({ inputSchema: z.object({}), handler: echo })).toEqual(['input', ctx])
  expect(run({ schema: z.object({}), execute: echo })).toEqual(['input', ctx])
  expect(run({ inputSchema: object({}), handler: echo })).toEqual([ctx])
  expect(run({ inputSchema: z.toJSONSchema(z.object({})), handler: echo })).toEqual([ctx])
})

describe('results', () => {
  test.each([
    [undefined, 'null'],
    ['hi', '"hi"'],
    [{ id: 9007199254740993n }, '{"id":"9007199254740993"}'],
    [{ id: 1, content: [] }, '{"id":1,"content":[]}'],
    [textResult('as it is'), 'as it is'],
  ])('wrap plain values (%#)', (returned, expected) => {
    expect(toolOf(object({})).toResult(returned)).toEqual(textResult(expected))
  })

  test.each([z.object({ at: z.date() }), object({ at: text }, { required: ['at'] })])(
    'follow the output schema (%#)',
    async (outputSchema) => {
      const tool = toolOf(object({}), { outputSchema })
      const structuredContent = { at: '1970-01-01T00:00:00.000Z' }
      expect(await tool.toResult({ at: new Date(0) })).toEqual({
        ...textResult(JSON.stringify(structuredContent)),
        structuredContent,
      })
      await expect(tool.toResult({})).rejects.toMatchObject({ code: 'tool.failed' })
      const refusal = errorResult({ code: 'no', message: 'No.' })
      expect(await tool.toResult(refusal)).toBe(refusal)
    },
  )

  test('give their error, however it was worded', () => {
    expect(errorOf(errorResult({ code: 'a', message: 'b', hint: 'c' }))).toEqual({
      code: 'a',
      message: 'b',
      hint: 'c',
    })
    expect(errorOf({ ...textResult('Sold out'), isError: true })).toEqual({
      code: 'tool.refused',
      message: 'Sold out',
    })
    expect(errorOf(textResult('{"error":{"code":"a"}}'))).toBeUndefined()
  })
})
