/** Amounts are `numeric(12, 2)`, which arrives as text with two decimals. Sums are made in BigInt cents. */
export function toCents(amount) {
  return BigInt(amount.replace('.', ''))
}

export function toAmount(cents) {
  const digits = String(cents < 0n ? -cents : cents).padStart(3, '0')
  return `${cents < 0n ? '-' : ''}${digits.slice(0, -2)}.${digits.slice(-2)}`
}
