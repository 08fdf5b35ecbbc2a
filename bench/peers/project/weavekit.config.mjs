const ALLOW = { allow: true }

const keys = Array.from({ length: 100 }, (_, n) => [
  `sk-bench-${n}`,
  { id: `rep-${n}`, roles: ['support'], attributes: { region: n % 2 ? 'odd' : 'even' } },
])

export default {
  auth: { source: Object.fromEntries(keys) },
  tools: {
    toolsDir: 'tools',
    guardrails: {
      // The limiter counts every call, but the benchmark must not reach it.
      rateLimit: { windowMs: 60_000, max: 100_000_000 },
      policies: [
        {
          name: 'no-deletes',
          decide: ({ tool }) =>
            tool === 'delete_record' ? { allow: false, reason: 'Nothing is deleted.' } : ALLOW,
        },
        {
          name: 'large-amounts',
          decide: ({ args }) =>
            Number(args.changes?.amount) > 10_000 ? { allow: false, requireApproval: true } : ALLOW,
        },
        {
          name: 'refund-within-amount',
          match: { tools: ['refund'] },
          async decide({ args, dataAccess }) {
            const ticket = await dataAccess.findOne('ticket', args.id)
            return ticket && args.amount <= Number(ticket.amount)
              ? ALLOW
              : { allow: false, reason: 'Too much.' }
          },
        },
      ],
    },
  },
  subsystems: { audit: { replay: true } },
}
