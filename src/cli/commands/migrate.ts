import { migrateObjects } from '../../catalog/migrate.ts'
import { readObjectFiles } from '../../catalog/object-files.ts'
import { withoutProblems } from '../../contract/problems.ts'
import { ensureSystemTables, systemTablesSql } from '../../db/system-tables.ts'
import { defineCommand } from '../command.ts'

export const commands = [
  defineCommand({
    name: 'migrate',
    summary: 'Create missing tables and columns; never drops or retypes',
    needs: 'database',
    options: {
      dryRun: { help: 'say what would be created, and change nothing' },
      sql: { help: 'print the SQL for a DBA to run, and change nothing' },
    },
    async run({ db, settings, options, terminal }) {
      const files = await withoutProblems((problems) => readObjectFiles(settings.schemaDir, problems))
      const plan = await migrateObjects(db, files, { dryRun: true })
      const system = await systemTablesSql(db)

      if (options.sql) {
        // Both lists may create the same schema.
        const statements = [...new Set([...plan.statements, ...system])]
        const script = statements.length > 0 ? ['BEGIN', ...statements, 'COMMIT'] : []
        terminal.stdout.write(script.map((sql) => `${sql};\n`).join('') || '-- The database is up to date.\n')
        return
      }
      if (!options.dryRun) await ensureSystemTables(db)
      const { createdTables, addedColumns } = options.dryRun ? plan : await migrateObjects(db, files)
      const [setUp, create, add] = options.dryRun
        ? ['Would set up', 'Would create', 'Would add']
        : ['Set up', 'Created', 'Added']
      const lines = [
        ...(system.length > 0 ? [`${setUp} the weavekit_* tables`] : []),
        ...createdTables.map((table) => `${create} table ${table}`),
        ...addedColumns.map((column) => `${add} column ${column}`),
      ]
      terminal.print(lines.join('\n') || 'The database is up to date.')
    },
  }),
]
