import { MANAGER } from '../config.mjs'

/** A customer and their orders, put back together from the tables in the shape of the benchmark's JSON. */
export async function readDocuments(dataAccess, customerId) {
  const find = async (object, filter, include) =>
    (await dataAccess.find(object, { filter, ...(include && { include }) }, { subject: MANAGER })).rows

  const [customer] = await find('customer', { id: customerId })
  const methods = await find('payment_method', { customer_id: customerId })
  const orders = await find('order', { customer_id: customerId })
  // With no sort, rows come in the order of their key: by order, then position.
  const filter = { order_id: { in: orders.map(({ id }) => id) } }
  const parts = {
    items: await find('order_item', filter, ['variant.product']),
    payments: await find('payment', filter),
    shipments: await find('shipment', filter),
    requests: await find('request', filter),
    requested: await find('request_item', filter),
  }
  return {
    users: { [customerId]: userDocument(customer, methods) },
    orders: Object.fromEntries(
      orders.map((order) => [
        order.id,
        orderDocument(order, (part) => parts[part].filter(({ order_id }) => order_id === order.id)),
      ]),
    ),
  }
}

function userDocument(customer, methods) {
  const { first_name, last_name, email } = customer
  const methodDocument = ({ id, source, brand, last_four, balance }) =>
    withoutNulls({ id, source, brand, last_four, balance: balance && Number(balance) })
  return {
    name: { first_name, last_name },
    email,
    address: addressOf(customer),
    payment_methods: Object.fromEntries(methods.map((method) => [method.id, methodDocument(method)])),
  }
}

function orderDocument(order, rowsOf) {
  const [request] = rowsOf('requests')
  return withoutNulls({
    order_id: order.id,
    user_id: order.customer_id,
    status: order.status,
    cancel_reason: order.cancel_reason,
    address: addressOf(order),
    items: rowsOf('items').map(({ variant, price }) => ({
      name: variant.product.name,
      product_id: variant.product_id,
      item_id: variant.id,
      price: Number(price),
      options: variant.options,
    })),
    payment_history: rowsOf('payments').map(({ kind, amount, payment_method_id }) => ({
      transaction_type: kind,
      amount: Number(amount),
      payment_method_id,
    })),
    fulfillments: rowsOf('shipments').map((row) => ({
      tracking_id: row.tracking_ids,
      item_ids: row.variant_ids,
    })),
    ...(request && requestFields(request, rowsOf('requested'))),
  })
}

function requestFields({ kind, payment_method_id, price_difference }, items) {
  const sorted = (field) => items.map((item) => item[field]).sort((a, b) => a.localeCompare(b, 'en'))
  return {
    [`${kind}_items`]: sorted('variant_id'),
    [`${kind}_payment_method_id`]: payment_method_id,
    ...(kind === 'exchange' && {
      exchange_new_items: sorted('new_variant_id'),
      exchange_price_difference: Number(price_difference),
    }),
  }
}

function addressOf({ address1, address2, city, state, country, zip }) {
  return { address1, address2, city, state, country, zip }
}

function withoutNulls(document) {
  return Object.fromEntries(Object.entries(document).filter(([, value]) => value !== null))
}
