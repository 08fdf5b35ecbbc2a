import { definePolicy } from 'toolweave'

export default definePolicy({
  name: 'contact-details',
  decide: ({ subject }) =>
    subject.roles.includes('manager')
      ? { allow: true }
      : { allow: true, mask: { email: '***', phone: '***' } },
})
