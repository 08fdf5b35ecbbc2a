import { statusOf } from './entry.ts'
import { reasonOf } from './entry.ts'
import type { DifferingField } from './compare-previews.ts'
import { showsField } from '../visibility/fields.ts'
import { grantsOverAll } from '../visibility/fields.ts'
import { evidenceOf } from './entry.ts'
import { decodeChange } from '../changes/decode.ts'
import type { Approval, ApprovalRecord, ApprovalRule, BackendQuery } from '../contract/approval.ts'
import type { Caller, Principal } from '../contract/identity.ts'
import type { JsonObject } from '../contract/json.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { Viewer } from '../grants/viewer.ts'
import { hasAnyRole, hasScope } from '../util/identity.ts'
import { isObject } from '../util/json.ts'
import { blindSpots, showChanges } from '../visibility/changes.ts'
import { maskChanges } from '../visibility/masks.ts'
import { changesOf } from './preview.ts'

const namesOf = (fields: readonly DifferingField[]) =>
  fields.length > 0 ? fields.map(({ name }) => name) : undefined

/** An entry in full, for a host. */
export function wholeApproval({ catalog }: DataRuntime, entry: ApprovalRecord): Approval {
  const { evidence: _evidence, result: _result, ...facts } = entry
  const { preview, abridged, runsItself, staleFields = [] } = evidenceOf(entry)
  const changes = preview && changesOf(catalog, preview)
  return {
    ...facts,
    status: statusOf(entry),
    reason: reasonOf(entry),
    preview: changes?.map(decodeChange) ?? null,
    ...(abridged && { abridged }),
    staleFields: namesOf(staleFields),
    runsOnApproval: runsItself,
    jobs: preview?.jobs ?? [],
    warnings: blindSpots(changes ?? [], () => true),
  }
}

function satisfies(
  { settings }: DataRuntime,
  approver: Principal,
  { approverRoles, approverIds }: ApprovalRule,
) {
  const roles = approverRoles ?? (approverIds ? [] : settings.approvals.approverRoles)
  return hasAnyRole(approver, roles) || (approverIds?.includes(approver.id) ?? false)
}

/** Whether the caller made this request, or it was made in their name. */
function isParty({ subject, actor }: Caller, entry: ApprovalRecord): boolean {
  return subject.id === entry.subject.id || (actor.id === entry.actor.id && actor.onBehalfOf === undefined)
}

function obstacle(runtime: DataRuntime, caller: Caller, entry: ApprovalRecord): string | undefined {
  const { subject, actor } = caller
  if (actor.onBehalfOf !== undefined) return 'An approver must use their own credential.'
  if ([entry.actor.id, entry.subject.id, evidenceOf(entry).delegatedTo].includes(subject.id))
    return 'Nobody decides their own request.'
  if (!hasScope(caller, 'approvals:decide')) return 'This credential lacks the scope "approvals:decide".'
  if (!entry.rules.every((rule) => satisfies(runtime, subject, rule)))
    return 'This request needs another approver.'
  return undefined
}

function mayApprove(caller: Caller): boolean {
  return caller.actor.onBehalfOf === undefined && hasScope(caller, 'approvals:decide')
}

function oversees({ settings }: DataRuntime, caller: Caller): boolean {
  return mayApprove(caller) && hasAnyRole(caller.subject, settings.approvals.approverRoles)
}

/** Whether the entry exists at all, for this caller. */
export function concerns(runtime: DataRuntime, caller: Caller, entry: ApprovalRecord): boolean {
  const { subject } = caller
  if (subject.tenantId !== entry.subject.tenantId) return false
  return (
    isParty(caller, entry) ||
    oversees(runtime, caller) ||
    (mayApprove(caller) && entry.rules.some((rule) => satisfies(runtime, subject, rule)))
  )
}

/** What a backend can select by, of the entries that concern a caller. */
export function concernQuery(runtime: DataRuntime, caller: Caller): BackendQuery {
  const { subject, actor } = caller
  const tenantId = subject.tenantId ?? null
  if (oversees(runtime, caller)) return { tenantId }
  const ids = actor.onBehalfOf === undefined ? [subject.id, actor.id] : [subject.id]
  return { tenantId, naming: { ids, roles: mayApprove(caller) ? subject.roles : [] } }
}

/** An `if_match` quotes the row, also in fields that are not written. It only narrows what runs, so those can go. */
function withoutHiddenGuards(viewer: Viewer, tool: string, args: JsonObject): JsonObject {
  const strip = (update: JsonObject) => {
    if (!isObject(update.if_match)) return update
    const object = viewer.profile.rules.catalog.objects.get(String(update.object))
    const view = object && viewer.profile.view(object)
    const shows = ([name]: [string, unknown]) => {
      const field = object?.fields.get(name)
      return field && view?.fields.has(name) && !view.partial.has(field)
    }
    return { ...update, if_match: Object.fromEntries(Object.entries(update.if_match).filter(shows)) }
  }
  // A redacted entry has no arguments.
  if (tool === 'batch_records' && Array.isArray(args.operations))
    return { ...args, operations: args.operations.map(strip) }
  return tool === 'update_record' ? strip(args) : args
}

/** Arguments, and the words of policies and approvers, may quote any value of the preview. */
function withoutQuotes({ decisionReason: _words, ...approval }: Approval): Approval {
  return { ...approval, args: {}, ...withoutReasons(approval) }
}

function withoutReasons(approval: Approval, reason?: string): Pick<Approval, 'rules' | 'reason'> {
  const rules = approval.rules.map(({ reason: _reason, label: _label, ...rule }) => rule)
  return { rules, reason: reason ?? reasonOf({ rules }) }
}

/** An entry that concerns a network caller, through that caller's own grants. */
export async function approvalFor(
  runtime: DataRuntime,
  caller: Caller,
  entry: ApprovalRecord,
): Promise<Approval> {
  const whole = wholeApproval(runtime, entry)
  const { preview, mask, maskedReason, staleFields = [] } = evidenceOf(entry)
  const party = isParty(caller, entry)
  const changes = preview ? changesOf(runtime.catalog, preview) : []
  const viewer = runtime.viewers(caller.subject)
  const shown = await showChanges(runtime.db, viewer, changes, { namesTables: !party, pending: true })
  const seesAll = shown.every((row) => row.whole) && changes.length === (preview?.changes.length ?? 0)
  const readable = !party || hasScope(caller, 'records:read')
  const visible = readable ? shown.flatMap(({ change }) => change ?? []) : []
  const cannotDecide =
    obstacle(runtime, caller, entry) ??
    (seesAll ? undefined : 'This request changes rows or fields that this identity may not read.')
  const mayKnow = ({ name, change }: DifferingField) => {
    const [objectName = '', fieldName = ''] = name.split(/\.(.*)/s)
    if (!readable || (party && mask && Object.hasOwn(mask, fieldName))) return false
    const object = runtime.catalog.objects.get(objectName)
    const field = object?.fields.get(fieldName)
    const { before, after } = shown[change ?? -1]?.change ?? {}
    // Which row was only fetched is not recorded, so it takes a reader of all rows to be told of one.
    return (
      Object.hasOwn(after ?? before ?? {}, fieldName) ||
      (field && showsField(grantsOverAll(viewer, object!), field))
    )
  }
  const { id, roles, tenantId } = entry.subject
  const args = party ? whole.args : withoutHiddenGuards(viewer, entry.tool, whole.args)
  return {
    ...(party || (seesAll && !whole.abridged) ? { ...whole, args } : withoutQuotes(whole)),
    ...(party && mask && withoutReasons(whole, maskedReason)),
    subject: { id, roles, ...(tenantId !== undefined && { tenantId }) },
    preview: preview && maskChanges(runtime.catalog, visible, party ? mask : undefined),
    staleFields: namesOf(staleFields.filter(mayKnow)),
    jobs: seesAll && !party ? whole.jobs : whole.jobs.map(({ job }) => ({ job, payload: null })),
    warnings: blindSpots(changes, (name) => visible.some(({ object }) => object === name)),
    ...(cannotDecide && { cannotDecide }),
  }
}
