/**
 * The requests in progress. Not a Set: under constant adds and deletes, a Set's discarded hash tables keep finished
 * requests alive, and garbage collection takes several times as long.
 */
export class InFlightRequests<Member> {
  readonly #slots: (Member | undefined)[] = []
  readonly #free: number[] = []

  get size(): number {
    return this.#slots.length - this.#free.length
  }

  /** Returns the slot to pass to `remove`. */
  add(member: Member): number {
    const slot = this.#free.pop() ?? this.#slots.length
    this.#slots[slot] = member
    return slot
  }

  /** Does nothing if the member was already removed. */
  remove(member: Member, slot = this.#slots.indexOf(member)): void {
    if (this.#slots[slot] !== member) return
    this.#slots[slot] = undefined
    this.#free.push(slot)
  }

  members(): Member[] {
    return this.#slots.filter((member) => member !== undefined)
  }
}
