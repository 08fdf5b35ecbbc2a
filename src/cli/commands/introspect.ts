import { JSON_OPTION } from '../command.ts'
import { type Introspection, introspect } from '../../catalog/introspect/introspect.ts'
import { defineCommand } from '../command.ts'
import { escapeText } from '../output/render.ts'

function report({ objects, skipped, tableless }: Introspection, dryRun: boolean): string[] {
  const count = (status: string) => `${objects.filter((object) => object.status === status).length} ${status}`
  const lines = [
    ...objects
      .filter(({ status, notes }) => status !== 'unchanged' || notes.length > 0)
      .flatMap(({ status, name, table, notes }) => [
        `${status} ${name} (${table})`,
        ...notes.map((note) => `  ${note}`),
      ]),
    ...skipped.map(({ table, reason }) => `skipped ${table}: ${reason}`),
    ...tableless.map(
      (name) => `kept ${name}, which has no table here: remove it and its tools, or run \`weave migrate\``,
    ),
  ]
  if (objects.length === 0) return [...lines, 'No table was found to write an object for.']
  lines.push(`${['created', 'updated', 'unchanged'].map(count).join(', ')}.`)
  if (dryRun) lines.push('This was a dry run: no file was written.')
  else if (objects.some(({ status }) => status === 'created')) {
    lines.push(
      'Only the admin role may read the new objects. Grant more under "permissions" in objects/*/schema.json.',
    )
  }
  return lines
}

export const commands = [
  defineCommand({
    name: 'introspect',
    summary: 'Write objects/*/schema.json from the database, keeping your edits',
    needs: 'database',
    options: {
      schema: { value: 'name', type: 'list', help: 'read only these schemas' },
      include: { value: 'table', type: 'list', help: 'read only these tables; * stands for any text' },
      exclude: { value: 'table', type: 'list', help: 'leave these tables out; * stands for any text' },
      dryRun: { help: 'report what would be written' },
      json: JSON_OPTION,
    },
    async run({ db, project, settings, options: { schema, include, exclude, dryRun, json }, terminal }) {
      const result = await introspect(db, settings.schemaDir, { schemas: schema, include, exclude, dryRun })
      if (json) return terminal.json(result)
      terminal.print(report(result, dryRun).map(escapeText).join('\n'))
      if (!project.configFile && !dryRun && result.objects.length > 0)
        terminal.print('\nNext: weave init, which adds a config and keys')
    },
  }),
]
