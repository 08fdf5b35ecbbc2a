import assert from 'node:assert/strict'
import { button, diffOf, see } from './browser.mjs'
import { exempt, startDesk } from './desk.mjs'

async function wholeJourney({ desk, open }, size) {
  const page = await open('', { size })
  await page.getByRole('heading', { name: 'Approvals' }).waitFor()
  const refund = await desk.heldRefund()
  await page.locator(`a[href$="${refund.approvalKey}"]`).click()

  const detail = page.locator('.detail')
  for (const fact of [
    'Refunds over $100 need a manager.',
    'large-refunds',
    'support-agent',
    'alice (support)',
  ])
    await see(detail, fact)
  const expected = {
    refunded: ['0.00', '250.00'],
    status: ['paid', 'partly_refunded'],
    note: ['null', 'The top arrived cracked.'],
  }
  assert.deepEqual(await diffOf(page), expected)
  await button(page, 'Approve').click()
  await see(page, 'It will run once')
  assert.equal((await desk.order(refund.id)).refunded, '0.00')
  assert.ok((await refund.retry()).ok)

  await page.getByRole('link', { name: 'See what ran' }).click()
  await see(page, 'Row changes')
  assert.deepEqual(await diffOf(page), expected)
  await button(page, 'Undo…').click()
  assert.deepEqual((await diffOf(page.getByRole('dialog'))).refunded, ['250.00', '0.00'])
  assert.equal((await desk.order(refund.id)).refunded, '250.00')
  await button(page, 'Undo 1 change').click()
  await page.getByRole('heading', { name: 'undo_changes' }).waitFor()
  assert.equal((await desk.order(refund.id)).refunded, '0.00')
}

export const tests = {
  'a held refund arrives, is approved, shows its diff, and is undone': (context) =>
    wholeJourney(context, 'desktop'),
  'the same on a phone': (context) => wholeJourney(context, 'phone'),

  async 'a rejection, by keyboard alone, tells the caller why'({ desk, open }) {
    const refund = await desk.heldRefund()
    const page = await open(`#/approvals/${refund.approvalKey}`)
    const reject = button(page, 'Reject…')
    await reject.waitFor()
    for (let presses = 0; !(await reject.evaluate((it) => it === document.activeElement)); presses++) {
      assert.ok(presses < 10, 'Reject is within ten presses of Tab')
      await page.keyboard.press('Tab')
    }
    await page.keyboard.press('Enter')
    await page.getByRole('dialog').waitFor()
    await page.keyboard.type('Offer a replacement.')
    await page.keyboard.press('Tab')
    await page.keyboard.press('Enter')
    await see(page, 'Rejected by maria')
    assert.match((await refund.retry()).message, /Offer a replacement/)
  },

  async 'a stale preview is marked, and must be looked at again before it can be approved'({ desk, open }) {
    const refund = await desk.heldRefund()
    const page = await open(`#/approvals/${refund.approvalKey}`)
    await button(page, 'Approve').click()
    await see(page, 'It will run once')
    await desk.edit(refund.id, { refunded: '40.00' })
    assert.equal((await refund.retry()).code, 'mcp.approval.pending')

    await see(page, 'The earlier preview went stale')
    assert.equal(await button(page, 'Approve').count(), 0)
    await button(page, 'Review revision 2').click()
    assert.deepEqual((await diffOf(page)).refunded, ['40.00', '290.00'])
    await button(page, 'Approve').click()
    await see(page, 'It will run once')
    await refund.retry()
    assert.equal((await desk.order(refund.id)).refunded, '290.00')
  },

  async 'a repeat says that an identical call already ran'({ desk, open }) {
    const refund = await desk.heldRefund()
    await desk.approve(refund.approvalKey)
    await refund.retry()
    await refund.retry()
    await see(await open(`#/approvals/${refund.approvalKey}`), 'An identical call already ran')
  },

  async 'a request that came to need no decision is not shown as approved'({ desk, open }) {
    const refund = await desk.heldRefund()
    exempt.add(refund.id)
    assert.ok((await refund.retry()).ok)
    const page = await open(`#/approvals/${refund.approvalKey}`)
    await see(page, 'This needed no decision')
    assert.equal(await page.getByText('Approved by').count(), 0)
  },

  async 'an expired request says so, and cannot be decided'({ open }) {
    const hasty = await startDesk({ approvals: { ttlMs: 1 } })
    try {
      const page = await open(`#/approvals/${(await hasty.heldRefund()).approvalKey}`, { url: hasty.url })
      await see(page, 'This request expired')
      assert.equal(await button(page, 'Approve').count(), 0)
    } finally {
      await hasty.close()
    }
  },

  async 'someone who is no approver is told why, and has no buttons'({ desk, open }) {
    const refund = await desk.heldRefund()
    const page = await open(`#/approvals/${refund.approvalKey}`, { key: 'sk-alice' })
    await see(page, 'You cannot decide this request')
    assert.equal(await button(page, /Approve|Reject/).count(), 0)
  },

  async 'a delete shows its cascade, and runs on approval'({ desk, open }) {
    const id = await desk.newOrder()
    const page = await open(
      `#/approvals/${(await desk.ask('delete_record', { object: 'order', id })).approvalKey}`,
    )
    await see(page.locator('.change', { hasText: 'cascade' }), 'Northwind Freight')
    await button(page, 'Approve').click()
    await see(page, 'The call has run.')
    assert.equal(await desk.order(id), null)
  },

  async 'markup in arguments is text, and hidden characters are spelt out'({ desk, open }) {
    const markup =
      '<img src=x onerror="alert(1)"><script>alert(2)</script><a href="javascript:alert(3)">go</a>'
    const refund = await desk.heldRefund({ reason: ` ${markup}\u202E001$\u200B\u001B[2K\u{E0041} ❤️ 日本語` })
    const page = await open(`#/approvals/${refund.approvalKey}`)
    const shown = `␣${markup}‹U+202E›001$‹U+200B›‹U+001B›[2K‹U+E0041› ❤️ 日本語`
    assert.equal((await diffOf(page)).note[1], shown)
    assert.equal(await page.locator('.fields dd').last().textContent(), shown)
    assert.equal(await page.locator('main :is(img, script, a[href^="javascript"])').count(), 0)
  },

  async 'a long value folds around what changes, and opens in full'({ desk, open }) {
    const filler = `${'x'.repeat(50_000)}${'\n'.repeat(20)}`
    const order_id = await desk.newOrder()
    await desk.edit(order_id, { note: `${filler}pay Ada` })
    const refund = await desk.heldRefund({ order_id, reason: `${filler}pay Eve` })
    const page = await open(`#/approvals/${refund.approvalKey}`, { size: 'phone' })
    assert.deepEqual((await diffOf(page)).note, ['pay Ada', 'pay Eve'])
    await button(page.locator('ins'), 'Show all 50,027 characters').click()
    await see(page, 'Show less')
    assert.equal((await diffOf(page)).note[1], `${filler}pay Eve`)
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth))
  },

  async 'rows behind the fold are counted, and can be shown'({ desk, open }) {
    const id = await desk.newOrder()
    await desk.addShipments(id, 29)
    const page = await open(
      `#/approvals/${(await desk.ask('delete_record', { object: 'order', id })).approvalKey}`,
    )
    await see(page.locator('.detail'), '30 deletes in shipment')
    await button(page, 'Show 11 more rows').click()
    await page.locator('.change').nth(30).waitFor()
  },
}
