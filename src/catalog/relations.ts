import type { DataObject, Field, Relation, ValueType } from './model.ts'

const NUMBERS = new Set(['integer', 'bigint', 'decimal'])

/** Whether PostgreSQL can compare the two with `=`. */
export function canJoin(one: ValueType, other: ValueType): boolean {
  return one.kind === other.kind || (NUMBERS.has(one.kind) && NUMBERS.has(other.kind))
}

/** Names each object's relations. To-one relations choose their names first. */
export function nameRelations(objects: readonly DataObject[]): Map<DataObject, Map<string, Relation>> {
  const named = new Map(objects.map((object) => [object, new Map<string, Relation>()]))

  function add(from: DataObject, choices: readonly string[], step: Omit<Relation, 'name'>): void {
    const relations = named.get(from)
    const isFree = (name: string): boolean =>
      name !== '__proto__' && !from.fields.has(name) && !relations?.has(name)
    let name = choices.find(isFree)
    for (let count = 2; name === undefined; count++) name = [`${choices.at(-1)}_${count}`].find(isFree)
    relations?.set(name, { name, ...step })
  }

  const pointers = objects.map((object) => ({ object, links: linksOf(object) }))
  for (const { object, links } of pointers) {
    for (const { own, object: target, field } of links) {
      const stem = own.name.replace(/(?<=.)_id$|(?<=[a-z])I[dD]$/, '')
      add(object, [stem, `${stem}_record`], { object: target, own, other: field, many: false })
    }
  }
  for (const { object, links } of pointers) {
    for (const [target, toTarget] of Map.groupBy(links, (link) => link.object)) {
      for (const { own, field } of toTarget) {
        const long = `${object.name}_by_${own.name}`
        add(target, toTarget.length > 1 ? [long] : [object.name, long], {
          object,
          own: field,
          other: own,
          many: true,
        })
      }
    }
  }
  return named
}

function linksOf(object: DataObject): { own: Field; object: DataObject; field: Field }[] {
  return [...object.fields.values()].flatMap((own) => (own.relation ? { own, ...own.relation } : []))
}
