import { mkdirSync, readFileSync, writeFileSync, type WriteFileOptions } from 'node:fs'
import { dirname } from 'node:path'

export function writeFile(path: string, text: string, options?: WriteFileOptions): void {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, text, options)
}

/** Reads a generated file, ignoring any BOM or CRLF that an editor or a Windows checkout added. */
export function readGenerated(path: string): string {
  return readFileSync(path, 'utf8').replace(/^\uFEFF|\r(?=\n)/g, '')
}

/** A file of templates/, with each of the placeholders replaced. */
export function fromTemplate(name: string, values: Readonly<Record<string, string>> = {}): string {
  const text = readFileSync(new URL(`../../../templates/${name}`, import.meta.url), 'utf8')
  return text.replace(/__[A-Z_]+?__/g, (placeholder) => values[placeholder] ?? placeholder)
}
