import { z } from 'zod'
import { address, defineShopTool } from './_orders.mjs'

export default defineShopTool({
  name: 'modify_user_address',
  description: "Change the customer's default address. Orders that are already placed keep theirs.",
  input: { user_id: z.string().describe("The customer's id"), ...address },
  handler: ({ user_id, ...newAddress }, { dataAccess }) => dataAccess.update('customer', user_id, newAddress),
})
