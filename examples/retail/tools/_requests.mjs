/** Notes a return or an exchange. No money moves until the goods come back. */
export async function noteRequest(dataAccess, order, request, items) {
  const noted = await dataAccess.create('request', { order_id: order.id, ...request })
  const sorted = items.toSorted((a, b) => a.variant_id.localeCompare(b.variant_id, 'en'))
  for (const [place, item] of sorted.entries()) {
    await dataAccess.create('request_item', { order_id: order.id, position: place + 1, ...item })
  }
  const { status } = await dataAccess.update('order', order.id, { status: `${request.kind} requested` })
  return { ...noted, status, items: sorted }
}
