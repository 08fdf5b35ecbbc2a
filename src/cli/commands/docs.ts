import { defineCommand } from '../command.ts'
import { syncPages } from '../build/generated-pages.ts'
import { toolPages } from '../build/tool-pages.ts'

export const commands = [
  defineCommand({
    name: 'docs',
    summary: 'Write a reference page for each registered tool',
    options: {
      out: { value: 'folder', default: 'docs/tools', help: 'where the pages go' },
      check: { help: 'write nothing, and exit with 1 if a page is out of date' },
    },
    needs: 'engine',
    run({ engine, options: { out, check }, terminal }) {
      const pages = toolPages(engine.tools.list())
      const drift = syncPages(out, pages, { write: !check })
      if (check && drift.length > 0) {
        terminal.warn(
          `The reference is out of date. Run \`weave docs\`, and commit:\n  ${drift.join('\n  ')}`,
        )
        return 1
      }
      terminal.print(
        `The ${pages.size} pages in ${out} are up to date${drift.length > 0 ? ` (${drift.length} changed)` : ''}.`,
      )
      return 0
    },
  }),
]
