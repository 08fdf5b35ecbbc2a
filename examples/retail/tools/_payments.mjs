import { ToolError } from 'toolweave'
import { toAmount, toCents } from './_money.mjs'
import { linesOf } from './_orders.mjs'

export async function requireMethod(dataAccess, id) {
  const method = await dataAccess.findOne('payment_method', id)
  if (!method) throw new ToolError(`The customer has no payment method ${id}.`)
  return method
}

export function requireFunds(method, cents) {
  if (method.source === 'gift_card' && toCents(method.balance) < cents) {
    throw new ToolError(`The gift card holds $${method.balance}, which does not cover $${toAmount(cents)}.`)
  }
}

/** Adds entries to an order's payment history. A gift card's balance moves with each. */
export async function recordPayments(dataAccess, order, entries) {
  let position = (await linesOf(dataAccess, 'payment', order)).length
  for (const { kind, amount, payment_method_id } of entries) {
    const method = await requireMethod(dataAccess, payment_method_id)
    const charge = kind === 'payment' ? toCents(amount) : -toCents(amount)
    requireFunds(method, charge)
    if (method.source === 'gift_card') {
      await dataAccess.update('payment_method', method.id, {
        balance: toAmount(toCents(method.balance) - charge),
      })
    }
    await dataAccess.create('payment', {
      order_id: order.id,
      position: ++position,
      kind,
      amount,
      payment_method_id,
    })
  }
}
