import { createHmac } from 'node:crypto'
import { unescape as decodeLeniently } from 'node:querystring'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { JobContext, NotifyConfig } from '../contract/config.ts'

const DELIVERY_TIMEOUT_MS = 15_000
const SECRET_PREFIX = 'whsec_'
// Slack refuses a block of over 3,000 characters, and escaping can grow a value fivefold.
const SLACK_VALUE_CHARS = 100

export type ApprovalNotice = ReturnType<typeof noticeOf>

/**
 * What a webhook may know. Its readers have no grants, so it holds no argument or row value, nor a policy's
 * reason, which often quotes one.
 */
export function noticeOf(entry: ApprovalRecord, publicUrl: string | undefined) {
  const { approvalKey, revision, tool, subject, callId, runId, requestedAt, expiresAt, rules } = entry
  return {
    approvalKey,
    revision,
    tool,
    actorId: entry.actor.id,
    subjectId: subject.id,
    tenantId: subject.tenantId,
    policies: rules.map((rule) => rule.policy),
    stale: entry.stale === true,
    callId,
    runId,
    requestedAt,
    expiresAt,
    url: publicUrl && `${publicUrl.replace(/\/+$/, '')}/console/#/approvals/${approvalKey}`,
  }
}

/** Posts one notice, and throws unless the receiver answers 2xx. */
export async function deliverNotice(
  notify: NotifyConfig,
  notice: ApprovalNotice,
  job: JobContext,
): Promise<void> {
  const body = JSON.stringify(
    notify.format === 'slack'
      ? slackMessage(notice)
      : { type: 'approval.requested', timestamp: notice.requestedAt, data: notice },
  )
  const url = new URL(notify.url)
  const headers = {
    'content-type': 'application/json',
    ...takeBasicAuth(url),
    ...sign(body, job.jobId, notify.secret),
  }
  // Not AbortSignal.timeout, whose error would not say which host was silent.
  const late = new AbortController()
  const timer = setTimeout(
    () => late.abort(new Error(`The webhook at ${url.host} did not answer.`)),
    DELIVERY_TIMEOUT_MS,
  )
  const response = await fetch(url, {
    method: 'POST',
    headers,
    body,
    // Following one would send the notice, or an empty GET that counts as delivery, somewhere else.
    redirect: 'manual',
    signal: AbortSignal.any([job.signal, late.signal]),
  }).finally(() => clearTimeout(timer))
  await response.body?.cancel()
  if (!response.ok) throw new Error(`The webhook at ${url.host} answered ${response.status}.`)
}

/** fetch refuses a URL with credentials, in an error that repeats them. */
function takeBasicAuth(url: URL): Record<string, string> {
  if (!url.username && !url.password) return {}
  const pair = `${decodeLeniently(url.username)}:${decodeLeniently(url.password)}`
  url.username = url.password = ''
  return { authorization: `Basic ${Buffer.from(pair).toString('base64')}` }
}

/** The headers of Standard Webhooks. The id is the same on every attempt, and the time is not. */
function sign(body: string, id: string, secret: string | undefined): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1_000))
  const headers = { 'webhook-id': id, 'webhook-timestamp': timestamp }
  if (!secret) return headers
  const key = secret.startsWith(SECRET_PREFIX)
    ? Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64')
    : secret
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')
  return { ...headers, 'webhook-signature': `v1,${signature}` }
}

function slackMessage({
  tool,
  subjectId,
  actorId,
  policies,
  expiresAt,
  stale,
  url,
  approvalKey,
}: ApprovalNotice) {
  const headline = `Approval needed${stale ? ' again' : ''}: ${slackText(tool)}`
  const details = [
    headline,
    `For ${slackText(subjectId)}, asked by ${slackText(actorId)}`,
    `Held by ${slackText(policies.join(', '))}`,
    `Expires ${expiresAt}`,
  ]
  const action = url
    ? `<${escapeSlack(url)}|Review the request>`
    : `\`weave approvals approve ${approvalKey}\``
  return {
    text: headline,
    blocks: [
      // Plain text, so that an id cannot format itself, link or mention anyone.
      { type: 'section', text: { type: 'plain_text', text: details.join('\n'), emoji: false } },
      { type: 'section', text: { type: 'mrkdwn', text: action, verbatim: true } },
    ],
  }
}

function slackText(text: string): string {
  const line = text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, ' ')
  return escapeSlack(
    line.length > SLACK_VALUE_CHARS ? `${line.slice(0, SLACK_VALUE_CHARS).toWellFormed()}…` : line,
  )
}

function escapeSlack(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;')
}
