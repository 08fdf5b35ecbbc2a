import assert from 'node:assert/strict'
import { createSignInLink } from '../../src/adapters/rest/sign-in-link.ts'
import { button, diffOf, see, signIn } from './browser.mjs'
import { ADMIN_TOKEN } from './desk.mjs'

export const tests = {
  async 'signing in keeps the credential from scripts, survives a reload, and can be ended'({ open }) {
    const page = await open('', { key: null })
    await page.getByLabel('API key or access token').fill('sk-wrong')
    await page.keyboard.press('Enter')
    await see(page, 'Check that you pasted all of it')
    await signIn(page, 'sk-maria')
    assert.doesNotMatch(
      await page.evaluate(() =>
        JSON.stringify([document.cookie, localStorage, sessionStorage, location.href]),
      ),
      /sk-maria|weave_session/,
    )
    await page.reload()
    await button(page, /Account/).click()
    await button(page, 'Dark').click()
    assert.equal(
      await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
      'rgb(15, 16, 20)',
    )
    await button(page, 'Sign out').click()
    await see(page, 'Sign in to toolweave')
    await page.reload()
    await see(page, 'Sign in to toolweave')
  },

  async 'the page needs no credential, has a strict policy, and serves only its own files'({ desk }) {
    const response = await fetch(`${desk.url}/console`, { redirect: 'manual' })
    assert.equal(response.status, 200)
    assert.match(
      response.headers.get('content-security-policy'),
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
    )
    assert.equal((await fetch(`${desk.url}/console/assets/..%2F..%2F..%2Fpackage.json`)).status, 404)
  },

  async 'a sign-in link works once'({ desk, open }) {
    const { hash } = new URL(
      await createSignInLink(desk.engine.app, { baseUrl: desk.url, credential: 'sk-maria' }),
    )
    const page = await open(hash, { key: null })
    await button(page, 'Account: maria').waitFor()
    assert.equal(new URL(page.url()).hash, '#/approvals')
    await see(await open(hash, { key: null }), 'This sign-in link has been used')
  },

  async "an identity's tool is rehearsed with Enter, and run with its button"({ desk, open }) {
    const id = await desk.newOrder()
    const page = await open('#/tools')
    await page.getByLabel('View as').selectOption('alice')
    await see(page, 'roles: support')
    await page.getByRole('link', { name: /^refund_order/ }).click()
    await page.getByLabel(/^order_id/).fill(id)
    await page.getByLabel(/^amount/).fill('500')
    await page.keyboard.press('Enter')
    await see(page, 'A real call would be held for approval')
    assert.deepEqual((await diffOf(page)).refunded, ['0.00', '500.00'])
    await page.getByLabel(/^amount/).fill('12.50')
    await button(page, 'Run for real').click()
    await page.getByRole('heading', { name: 'Result' }).waitFor()
    assert.equal((await desk.order(id)).refunded, '12.50')
    const [event] = (await desk.engine.audit.query({ object: 'order', objectId: id })).rows
    assert.deepEqual([event.actorId, event.subjectId], ['maria', 'alice'])

    await page.getByRole('link', { name: 'Grants' }).click()
    await page.getByRole('link', { name: /^order/ }).click()
    await see(page.locator('.change'), 'support')
  },

  async 'a key is issued and revoked, which ends its session'({ open }) {
    const page = await open('#/keys')
    await page.getByLabel('Admin token').fill('wrong')
    await page.keyboard.press('Enter')
    await page.getByRole('alert').waitFor()
    await page.getByLabel('Admin token').fill(ADMIN_TOKEN)
    await page.keyboard.press('Enter')
    await button(page, 'Issue a key…').click()
    await page.getByLabel('What it is for').fill('Night shift')
    await page.getByLabel(/^Identity/).fill('noor')
    await page.getByLabel(/^Roles/).fill('manager')
    await button(page, 'Issue').click()
    const holder = await open('', { key: await page.locator('.secret').textContent() })
    await button(holder, 'Account: noor').waitFor()

    await button(page, 'Done').click()
    await button(page, 'Revoke Night shift').click()
    await button(page, 'Revoke').click()
    await see(page, 'Revoked')
    await see(holder, 'Your session has ended.')
  },
}
