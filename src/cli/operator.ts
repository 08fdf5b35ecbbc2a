import { userInfo } from 'node:os'
import type { Terminal } from './output/terminal.ts'

/** How the audit names the person at the shell, who is trusted as they hold the database's own URL. */
export function operatorName({ env }: Pick<Terminal, 'env'>): string {
  try {
    return `cli:${env.SUDO_USER ?? userInfo().username}`
  } catch {
    // A container may run under an id that has no name.
    return `cli:${process.getuid?.()}`
  }
}
