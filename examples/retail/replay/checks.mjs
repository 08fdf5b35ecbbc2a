import { isDeepStrictEqual } from 'node:util'
import { MANAGER } from '../config.mjs'
import { readDocuments } from './documents.mjs'

/** Notes the tables as they are. The function that it gives lists whose rows have differed since. */
export async function watchTables(dataAccess) {
  async function readChecksums() {
    const { rows } = await dataAccess.find('checksum', {}, { subject: MANAGER })
    return new Map(rows.map(({ owner, digest }) => [owner, digest]))
  }
  const original = await readChecksums()
  return async () => {
    const now = await readChecksums()
    return [...new Set([...original.keys(), ...now.keys()])].filter((id) => now.get(id) !== original.get(id))
  }
}

/** Compares in both directions: a change that is missing, and one that nobody expected, are each a fault. */
export async function compareChanges(dataAccess, shop, owners, expected) {
  const actual = new Map()
  for (const owner of owners) {
    if (!Object.hasOwn(shop.users.documents, owner)) return [`rows of "${owner}" changed`]
    for (const [path, value] of changesOf(await readDocuments(dataAccess, owner), shop))
      actual.set(path, value)
  }
  const wanted = new Map(fieldsOf(expected).map(({ path, value }) => [path, value]))
  const show = (value) => (value === undefined ? 'no change' : JSON.stringify(value))
  return [...new Set([...wanted.keys(), ...actual.keys()])]
    .filter((path) => !isDeepStrictEqual(actual.get(path), wanted.get(path)))
    .map((path) => `${path}: expected ${show(wanted.get(path))}, found ${show(actual.get(path))}`)
}

function changesOf(documents, shop) {
  return fieldsOf(documents)
    .filter(({ kind, id, field, value }) => !isDeepStrictEqual(value, shop[kind].documents[id]?.[field]))
    .map(({ path, value }) => [path, value])
}

function fieldsOf(documents) {
  return Object.entries(documents).flatMap(([kind, byId]) =>
    Object.entries(byId).flatMap(([id, fields]) =>
      Object.entries(fields).map(([field, value]) => ({
        kind,
        id,
        field,
        value,
        path: `${kind} ${id} ${field}`,
      })),
    ),
  )
}
