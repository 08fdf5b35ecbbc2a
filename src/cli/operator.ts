import type { Terminal } from './terminal.ts'

/** How the audit names the person at the shell, who is trusted as they hold the database's own URL. */
export function operatorName({ env }: Pick<Terminal, 'env'>): string {
  return `cli:${env.SUDO_USER ?? env.USER ?? env.USERNAME ?? 'unknown'}`
}
