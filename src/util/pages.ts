import type { Page } from '../contract/data.ts'

/** The rows of every page, read as they are needed. */
export async function* eachRow<Row>(
  read: (cursor: string | undefined) => Promise<Page<Row>>,
): AsyncGenerator<Row> {
  let cursor: string | undefined
  do {
    const page = await read(cursor)
    yield* page.rows
    cursor = page.nextCursor
  } while (cursor)
}
