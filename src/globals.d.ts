interface MapConstructor {
  /** No group is empty, which TypeScript's own declaration does not say. */
  groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, [Item, ...Item[]]>
}
