import { userInfo } from 'node:os'
import type { Terminal } from './output/terminal.ts'

/** The audit's name for the shell user, who is trusted because they have the database URL. */
export function operatorName({ env }: Pick<Terminal, 'env'>): string {
  try {
    return `cli:${env.SUDO_USER ?? userInfo().username}`
  } catch {
    // A container may run under an id that has no name.
    return `cli:${process.getuid?.()}`
  }
}
