/** A made-up shop in the benchmark's format, and tasks whose outcomes were worked out from its rules. */
const home = { address1: '1 Elm Row', address2: '', city: 'Ames', state: 'IA', country: 'USA', zip: '50010' }
const away = { ...home, address1: `2 O'Hare "Loop"`, city: 'Zürich' }

const variant = (item_id, price, available = true) => ({
  item_id,
  price,
  available,
  options: { size: item_id },
})
const byKey = (key, list) => Object.fromEntries(list.map((entry) => [entry[key], entry]))

const mugs = byKey('item_id', [
  variant('s', 0.1),
  variant('m', 0.3),
  variant('l', 9),
  variant('xl', 1, false),
])
const methods = (balance) =>
  byKey('id', [
    { id: 'card', source: 'credit_card', brand: 'visa', last_four: '0000' },
    { id: 'paypal', source: 'paypal' },
    { id: 'gift', source: 'gift_card', balance },
  ])
const user = (payment_methods) => ({
  name: { first_name: 'A', last_name: 'B' },
  email: 'a@example.com',
  address: home,
  payment_methods,
})

const item = (id) => ({
  name: 'Mug',
  product_id: 'mug',
  item_id: id,
  price: mugs[id].price,
  options: { size: id },
})
const entry = (transaction_type, amount, payment_method_id) => ({
  transaction_type,
  amount,
  payment_method_id,
})
const paid = entry('payment', 0.2, 'card')
const order = (order_id, user_id, status) => ({
  order_id,
  user_id,
  status,
  address: home,
  items: [item('s'), item('s')],
  payment_history: [paid],
  fulfillments: status === 'delivered' ? [{ tracking_id: ['t1'], item_ids: ['s', 's'] }] : [],
})

export const shop = {
  users: { ann: user(methods(0.4)), bob: user({}) },
  products: {
    mug: { name: 'Mug', variants: mugs },
    hat: { name: 'Hat', variants: { cap: variant('cap', 0.1) } },
  },
  orders: byKey('order_id', [order('#P', 'ann', 'pending'), order('#D', 'ann', 'delivered')]),
}

const call = (tool, args, ok = true) => ({ tool, args, ok })
const swap = (order_id, item_ids, new_item_ids, payment_method_id = 'gift') => ({
  order_id,
  item_ids,
  new_item_ids,
  payment_method_id,
})
const modify = (from, to, ok = true) => call('modify_pending_order_items', swap('#P', from, to), ok)
const pay = (payment_method_id, ok = true) =>
  call('modify_pending_order_payment', { order_id: '#P', payment_method_id }, ok)
const cancel = (order_id, reason, ok = true) => call('cancel_pending_order', { order_id, reason }, ok)
const giveBack = (item_ids, payment_method_id, ok = true) =>
  call('return_delivered_order_items', { order_id: '#D', item_ids, payment_method_id }, ok)
const task = (name, calls, orders = {}, users = {}, user_id = 'ann') => ({
  task: name,
  user_id,
  calls,
  changed: { users, orders },
})

export const tasks = [
  task(
    'addresses',
    [
      call('modify_user_address', { user_id: 'ann', ...away }),
      call('modify_pending_order_address', { order_id: '#P', ...away }),
    ],
    { '#P': { address: away } },
    { ann: { address: away } },
  ),
  task(
    'a gift card spent to the last cent',
    [modify(['s', 's'], ['m', 'm']), cancel('#P', 'no longer needed', false)],
    {
      '#P': {
        status: 'pending (item modified)',
        items: [item('m'), item('m')],
        payment_history: [paid, entry('payment', 0.4, 'gift')],
      },
    },
    { ann: { payment_methods: methods(0) } },
  ),
  task('a swap at the same price', [modify(['s'], ['s'])], {
    '#P': { status: 'pending (item modified)', payment_history: [paid, entry('refund', 0, 'gift')] },
  }),
  task(
    'a new payment method, then a cancellation',
    [pay('card', false), pay('gift'), pay('paypal', false), cancel('#P', 'ordered by mistake')],
    {
      '#P': {
        status: 'cancelled',
        cancel_reason: 'ordered by mistake',
        payment_history: [
          paid,
          entry('payment', 0.2, 'gift'),
          ...['card', 'card', 'gift', 'card'].map((id) => entry('refund', 0.2, id)),
        ],
      },
    },
  ),
  task(
    'an exchange',
    [call('exchange_delivered_order_items', swap('#D', ['s', 's'], ['m', 'l'], 'paypal'))],
    {
      '#D': {
        status: 'exchange requested',
        exchange_items: ['s', 's'],
        exchange_new_items: ['l', 'm'],
        exchange_payment_method_id: 'paypal',
        exchange_price_difference: 9.1,
      },
    },
  ),
  task(
    'a return',
    [giveBack(['s'], 'paypal', false), giveBack(['m'], 'card', false), giveBack(['s'], 'gift')],
    {
      '#D': { status: 'return requested', return_items: ['s'], return_payment_method_id: 'gift' },
    },
  ),
  task('refusals', [
    modify(['s'], ['l'], false),
    modify(['s'], ['xl'], false),
    modify(['s'], ['cap'], false),
    modify(['s'], [], false),
    modify(['s', 's', 's'], ['s', 's', 's'], false),
    call('exchange_delivered_order_items', swap('#D', ['s'], ['l']), false),
    cancel('#P', 'too slow', false),
    cancel('#D', 'no longer needed', false),
  ]),
  task(
    "another customer's rows",
    [
      cancel('#P', 'no longer needed', false),
      call('modify_user_address', { user_id: 'ann', ...away }, false),
    ],
    {},
    {},
    'bob',
  ),
]
