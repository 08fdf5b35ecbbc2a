/** Decimals arrive as text. Sums are made in whole cents, so that no rounding creeps in. */
export const toCents = (dollars: unknown): number => Math.round(Number(dollars) * 100)

export const toDollars = (cents: number): string => (cents / 100).toFixed(2)
