import { defineTool, ToolError } from 'toolweave'
import { z } from 'zod'

export const orderId = z.string().describe('The order, with its leading #, such as #W1234567')
export const paymentMethodId = z.string().describe("One of the customer's payment methods")
export const itemIds = z.array(z.string()).describe('Items that the order holds; repeat an id for each copy')
export const newItemIds = z.array(z.string()).describe('For each old item, a variant of the same product')

export const address = {
  address1: z.string().describe('Street and number'),
  address2: z.string().describe('Flat or suite; may be empty'),
  city: z.string(),
  state: z.string(),
  country: z.string(),
  zip: z.string(),
}

/** Every effect goes through `dataAccess`, so each tool is pure: it can be previewed, retried and undone. */
export function defineShopTool({ input, ...tool }) {
  return defineTool({ ...tool, inputSchema: z.strictObject(input), roles: ['customer'], pure: true })
}

/** No tool checks whose order it is: the grants make another customer's rows absent. */
export async function requireOrder(dataAccess, id, status) {
  const order = await dataAccess.findOne('order', id)
  if (!order) throw new ToolError(`There is no order ${id}.`, { hint: 'Find it with search_records.' })
  if (order.status !== status) throw new ToolError(`Order ${id} is ${order.status}, not ${status}.`)
  return order
}

/** An order's items or payments, in their order. */
export async function linesOf(dataAccess, object, order) {
  const { rows } = await dataAccess.find(object, {
    filter: { order_id: order.id },
    sort: [{ field: 'position' }],
  })
  return rows
}

/** The order's line for each id. An id that is given twice needs two lines. */
export function pickItems(items, ids) {
  const left = [...items]
  return ids.map((id) => {
    const place = left.findIndex((item) => item.variant_id === id)
    if (place < 0) throw new ToolError(`The order does not hold item ${id}, or not that many of it.`)
    return left.splice(place, 1)[0]
  })
}
