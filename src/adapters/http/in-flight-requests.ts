/**
 * What is in progress. A Set would do, but under constant churn its discarded tables keep finished requests alive
 * through collections, which then take several times as long.
 */
export class InFlightRequests<Member> {
  readonly #places: (Member | undefined)[] = []
  readonly #free: number[] = []

  get size(): number {
    return this.#places.length - this.#free.length
  }

  /** Gives the member's place. */
  add(member: Member): number {
    const place = this.#free.pop() ?? this.#places.length
    this.#places[place] = member
    return place
  }

  /** Does nothing if the member has already left. */
  remove(member: Member, place = this.#places.indexOf(member)): void {
    if (this.#places[place] !== member) return
    this.#places[place] = undefined
    this.#free.push(place)
  }

  members(): Member[] {
    return this.#places.filter((member) => member !== undefined)
  }
}
