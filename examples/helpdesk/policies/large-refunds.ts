import { definePolicy } from 'toolweave'
import { toCents } from '../money.ts'

const LIMIT_CENTS = 100_00

export default definePolicy({
  name: 'large-refunds',
  match: { tools: ['refund_order'] },
  async decide({ args, dataAccess }) {
    const order = await dataAccess.findOne('order', String(args.order_id))
    // Earlier refunds count, or a large one could be split into small ones.
    if (!order || toCents(order.refunded) + toCents(args.amount) <= LIMIT_CENTS) return { allow: true }
    return { allow: false, requireApproval: true, reason: 'Refunds over $100 on one order need a manager.' }
  },
})
