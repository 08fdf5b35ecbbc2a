import { viewNamed } from '../../grants/viewer.ts'
import { describeObject, operationsOf, usableViews } from '../../grants/describe.ts'
import { defineBuiltin, OBJECT } from './builtin.ts'

const PAGE_OBJECTS = 100
const SUMMARY_CHARS = 160

export const ping = defineBuiltin({
  name: 'ping',
  description: 'Check that the server answers.',
  auth: 'public',
  properties: {},
  ungoverned: true,
  unaudited: true,
  run: () => ({ status: 'pong', timestamp: new Date().toISOString() }),
})

export const listObjects = defineBuiltin<{ search?: string; cursor?: string }>({
  name: 'list_objects',
  description: 'List the kinds of record that you can work with. Start here.',
  properties: {
    search: { type: 'string', description: 'Only objects whose name or description has this text.' },
    cursor: { type: 'string', description: 'nextCursor of the previous page.' },
  },
  ungoverned: true,
  listed: (views) => views.length > 0,
  run({ search = '', cursor = '' }, { tx }) {
    const matching = usableViews(tx.viewer)
      .filter(
        ({ object: { name, description = '' } }) =>
          name > cursor && `${name}\n${description}`.toLowerCase().includes(search.toLowerCase()),
      )
      .sort((a, b) => (a.object.name < b.object.name ? -1 : 1))
    const objects = matching.slice(0, PAGE_OBJECTS).map((view) => ({
      name: view.object.name,
      description: view.object.description?.slice(0, SUMMARY_CHARS).toWellFormed(),
      operations: operationsOf(view),
    }))
    return { objects, nextCursor: matching.length > PAGE_OBJECTS ? objects.at(-1)?.name : undefined }
  },
})

export const describe = defineBuiltin<{ object: string }>({
  name: 'describe_object',
  description: "Show an object's fields, their types, its relations, and what you may write.",
  properties: { object: OBJECT },
  required: ['object'],
  ungoverned: true,
  listed: (views) => views.length > 0,
  run: ({ object }, { tx }) => describeObject(viewNamed(tx.viewer, object)),
})
