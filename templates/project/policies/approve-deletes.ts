import { definePolicy } from 'toolweave'

// `review` sees the rows that a call really changes, whichever tool it came through.
export default definePolicy({
  name: 'approve-deletes',
  match: { operations: ['delete'] },
  review: ({ subject }) =>
    subject.roles.includes('admin')
      ? { allow: true }
      : { allow: false, requireApproval: true, reason: 'Deleting needs an admin.' },
})
