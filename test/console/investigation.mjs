import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { button, diffOf, see } from './browser.mjs'
import { startDesk } from './desk.mjs'

export const tests = {
  async 'activity is filtered, and the chart counts what is listed'({ desk, open }) {
    const order_id = await desk.newOrder()
    for (const amount of [5, 2001, 2002])
      await desk.ask('refund_order', { order_id, amount }, { authorization: 'Bearer sk-maria' })
    await desk.engine.audit.checkpoint()
    const page = await open('#/activity')
    await see(page, 'Last sealed')
    await page.getByLabel('Tool', { exact: true }).fill('refund_order')
    await page.getByLabel('Actor').fill('maria')
    await page.getByRole('combobox', { name: 'Outcome' }).selectOption('denied')
    await button(page, 'Apply').click()
    await page.locator('.event', { hasText: 'Allowed' }).first().waitFor({ state: 'detached' })
    await see(page, 'amount: 2001')
    assert.equal(await page.locator('.event').count(), 2)
    await page.getByRole('link', { name: 'Denied 2', exact: true }).waitFor()
    await page.locator('.event').first().click()
    await see(page, 'Refunds over $1,000 go through finance.')
    await page.goBack()
    await page.getByLabel('Actor').fill('nobody')
    await page.keyboard.press('Enter')
    await see(page, 'No calls match')
  },

  async "a job's failed attempt is told from the one that worked"({ desk, open }) {
    const args = { order_id: await desk.newOrder(), amount: 13, send_receipt: true }
    const { callId } = await desk.ask('refund_order', args)
    const attempts = () => desk.engine.audit.query({ callId, action: 'job.send_receipt' })
    while ((await attempts()).rows.length < 2) await sleep(100)
    const page = await open(`#/calls/${callId}`)
    await see(page, 'Failed, and will be tried again')
    await see(page, 'Done')
  },

  async 'a mistyped year is marked in the filters'({ open }) {
    const from = (await open('#/activity')).getByLabel('From', { exact: true })
    await from.fill('20271-01-02T10:00')
    assert.equal(await from.evaluate((input) => input.validity.rangeOverflow), true)
  },

  async "a gateway's own error is told as no answer"({ open }) {
    const page = await open('#/activity')
    await see(page, 'Allowed')
    await page.route('**/api/audit?*', (route) =>
      route.fulfill({ status: 502, json: { message: 'Bad gateway' } }),
    )
    await page.getByRole('link', { name: 'Week' }).click()
    await see(page, 'The server did not answer.')
  },

  async 'a long list continues'({ desk, open }) {
    await desk.addShipments(await desk.newOrder(), 55)
    const page = await open('#/activity?object=shipment&show=row')
    await button(page, 'Show older').click()
    await page.locator('.event').nth(55).waitFor()
    const names = await page.locator('.event strong').allTextContents()
    assert.equal(new Set(names.slice(0, 56)).size, 56)
  },

  async "a record's history gives its state at any point"({ desk, open }) {
    const id = await desk.newOrder()
    for (const status of ['packed', 'shipped']) await desk.edit(id, { status })
    const page = await open(`#/records/order/${id}`)
    const state = page.locator('section').first()
    await see(state, 'shipped')
    await page.getByRole('link', { name: 'State after this' }).nth(1).click()
    await see(state, 'packed')
    await page.getByLabel('Go to a time').fill('2020-01-01T00:00')
    await button(page, 'Show').click()
    await see(state, 'did not exist')
  },

  async 'an undo shows its conflicts, and cannot be confirmed'({ desk, open }) {
    const id = await desk.newOrder()
    const { callId } = await desk.ask('refund_order', { order_id: id, amount: 10 })
    await desk.edit(id, { status: 'disputed' })
    const page = await open(`#/calls/${callId}`)
    await button(page, 'Undo…').click()
    await see(page.getByRole('list', { name: 'Conflicts' }), `order ${id} was changed since: status`)
    assert.equal(await button(page.getByRole('dialog'), /^Undo/).count(), 0)
    await page.keyboard.press('Escape')
    await page.getByRole('dialog').waitFor({ state: 'detached' })
  },

  async 'a call that sent a job is undone only on purpose'({ desk, open }) {
    const id = await desk.newOrder()
    const { callId } = await desk.ask('refund_order', { order_id: id, amount: 10, send_receipt: true })
    const page = await open(`#/calls/${callId}`)
    await button(page, 'Undo…').click()
    await page.getByLabel('Undo the rows anyway').check()
    await button(page, 'Undo 1 change').click()
    await page.getByRole('heading', { name: 'undo_changes' }).waitFor()
    assert.equal((await desk.order(id)).refunded, '0.00')
    await page.goBack()
    await see(page, 'This call was undone')
  },

  async 'a run is a graph from goal to rows, and is undone whole'({ desk, open }) {
    const { small, large } = await desk.agentRun()
    const page = await open('#/runs')
    await page
      .getByRole('link', { name: /Refund the two desks/ })
      .first()
      .click()
    await page.locator('.graph').waitFor()
    const kinds = await page
      .locator('.graph > li')
      .evaluateAll((items) =>
        items.map((item) => [...item.querySelectorAll('.kind')].map((kind) => kind.textContent).join(' ')),
      )
    assert.deepEqual(kinds, ['goal', 'Call', 'Call Rows', 'Call Approval Rows', 'answer'])
    await see(page.locator('.branch').last(), `order ${large}`)
    await button(page, 'Undo run…').click()
    await button(page, 'Undo 2 changes').click()
    await page.getByRole('heading', { name: 'undo_changes' }).waitFor()
    assert.deepEqual(
      [(await desk.order(small)).refunded, (await desk.order(large)).refunded],
      ['0.00', '0.00'],
    )
  },

  async "any client's X-Run-Id opens as a run"({ desk, open }) {
    const id = await desk.newOrder()
    await desk.ask('refund_order', { order_id: id, amount: 1 }, { 'x-run-id': 'nightly/7?' })
    const page = await open('#/runs')
    await page.getByLabel('X-Run-Id').fill('nightly/7?')
    await page.keyboard.press('Enter')
    await see(page.locator('.graph'), `order ${id}`)
  },

  async 'a call that its approval ran is one branch of its run'({ desk, open }) {
    const held = await desk.ask(
      'delete_record',
      { object: 'order', id: await desk.newOrder() },
      { 'x-run-id': 'tidy' },
    )
    await desk.approve(held.approvalKey)
    const page = await open('#/runs/tidy')
    await page.locator('.graph').waitFor()
    assert.equal(await page.locator('.branch').count(), 1)
    assert.deepEqual(await page.locator('.kind').allTextContents(), ['Call', 'Approval', 'Rows'])
  },

  async 'with replay off, a call shows what was written and says how to get more'({ open }) {
    const plain = await startDesk({ replay: false })
    try {
      const { callId } = await plain.ask('refund_order', { order_id: await plain.newOrder(), amount: 10 })
      const page = await open(`#/calls/${callId}`, { url: plain.url })
      await see(page, 'Replay is off')
      assert.deepEqual((await diffOf(page)).refunded, ['not shown', '10.00'])
    } finally {
      await plain.close()
    }
  },

  async 'a lost connection is reported, and the page recovers'({ open }) {
    const page = await open('#/runs')
    await page.context().setOffline(true)
    await see(page, 'The server did not answer.')
    await page.context().setOffline(false)
    await page.getByRole('alert').waitFor({ state: 'detached' })
  },
}
