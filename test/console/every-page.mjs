import assert from 'node:assert/strict'
import { join } from 'node:path'
import axe from 'axe-core'
import { button, see, signIn } from './browser.mjs'
import { ADMIN_TOKEN, alice } from './desk.mjs'

let prepared

async function prepare(desk) {
  const refund = await desk.heldRefund({ send_receipt: true })
  await desk.engine.keys.issue({
    name: 'Support agent',
    principal: { ...alice, scopes: ['records:read'] },
    expires: '90d',
  })
  const deletion = await desk.ask('delete_record', { object: 'order', id: await desk.newOrder() })
  const odd = await desk.heldRefund({
    reason: `<b>Pay</b> \u202Enow\u200B. ${'A very long explanation. '.repeat(40)}`,
  })
  await desk.approve(odd.approvalKey)
  const { callId } = await odd.retry()
  await odd.retry()
  return { refund, deletion, odd, callId, run: await desk.agentRun() }
}

/** Visits every page and dialog. `check` is given each one's name once it has been drawn. */
async function tour(page, { refund, deletion, odd, callId, run }, check) {
  async function visit(name, hash, text) {
    await page.evaluate((to) => location.assign(to), hash)
    await see(page, text)
    await check(name)
  }
  async function press(name, label, text) {
    await button(page, label).click()
    await see(page, text)
    await check(name)
  }
  await see(page, 'Sign in to toolweave')
  await check('sign-in')
  await signIn(page, 'sk-maria')
  await visit('inbox', '#/approvals', 'Deleting needs a manager.')
  await visit('approval', `#/approvals/${refund.approvalKey}`, 'runs afterwards')
  await press('reject', 'Reject…', 'Reject this request')
  await visit('approval-cascade', `#/approvals/${deletion.approvalKey}`, 'Northwind Freight')
  await visit('approval-repeat', `#/approvals/${odd.approvalKey}?show=all`, 'An identical call already ran')
  await visit('activity', '#/activity', 'amount: 640')
  await visit('activity-empty', '#/activity?actor=nobody', 'No calls match')
  await visit('call', `#/calls/${callId}`, 'Row changes')
  await press('undo', 'Undo…', 'Undo 1 change')
  await visit('record', `#/records/order/${odd.id}`, 'State after this')
  await visit('runs', '#/runs', 'Refund the two desks')
  await visit('run', `#/runs/${run.runId}`, 'By maria')
  await visit('tools', '#/tools', 'search_records')
  await visit('tool', '#/tools/refund_order', 'Dollars to give back')
  await page.getByLabel(/^order_id/).fill(refund.id)
  await page.getByLabel(/^amount/).fill('300')
  await press('dry-run', 'Dry run', 'A real call would be held')
  await visit('grants', '#/objects/order?as=alice', 'A purchase, in dollars.')
  await visit('error', '#/approvals/unknown', 'Try again')
  await visit('keys-locked', '#/keys', 'MCP_ADMIN_TOKEN')
  await page.getByLabel('Admin token').fill(ADMIN_TOKEN)
  await press('keys', 'Unlock', 'Issue a key…')
  await press('issue-key', 'Issue a key…', 'What it is for')
  await page.keyboard.press('Escape')
  await press('account', /Account/, 'Signed in as')
}

const checkEveryPage =
  (size, colorScheme) =>
  async ({ desk, open, screenshots }) => {
    prepared ??= await prepare(desk)
    const page = await open('', { key: null, size, colorScheme })
    await page.evaluate(axe.source)
    const problems = []
    await tour(page, prepared, async (name) => {
      await page.locator('.skeleton:visible').first().waitFor({ state: 'detached' })
      if (screenshots)
        await page.screenshot({ path: join(screenshots, `${size}-${colorScheme}-${name}.png`) })
      const { violations } = await page.evaluate(() =>
        window.axe.run({ resultTypes: ['violations'], preload: false }),
      )
      problems.push(...violations.map(({ id, nodes }) => `${name}: ${id} at ${nodes[0].html.slice(0, 120)}`))
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
        problems.push(`${name} scrolls sideways`)
    })
    assert.deepEqual(problems, [])
  }

export const tests = Object.fromEntries(
  ['desktop', 'phone'].flatMap((size) =>
    ['light', 'dark'].map((scheme) => [
      `every page passes axe and fits: ${size}, ${scheme}`,
      checkEveryPage(size, scheme),
    ]),
  ),
)
