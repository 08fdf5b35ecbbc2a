import assert from 'node:assert/strict'

const sum = (field) => ({ op: 'sum', field, as: 'amount' })
const count = { op: 'count' }
const most = (field, limit) => ({ sort: [{ field, dir: 'desc' }], limit })

/** Each is answered by `ask`, whose rows must equal those of `sql`, value for value. */
const QUESTIONS = {
  chinook: [
    {
      title: 'revenue by country and month in 2024',
      ask: (call) =>
        call('aggregate_records', {
          object: 'invoice',
          filter: { invoice_date: { gte: '2024-01-01', lt: '2025-01-01' } },
          group_by: ['customer_id.country', { field: 'invoice_date', part: 'month' }],
          measures: [sum('total')],
          limit: 1_000,
        }),
      sql: `SELECT country, to_char(invoice_date, 'YYYY-MM'), sum(total) FROM invoice JOIN customer USING (customer_id)
            WHERE extract(year FROM invoice_date) = 2024 GROUP BY 1, 2 ORDER BY 1, 2`,
    },
    {
      title: 'the five customers who spent most',
      ask: (call) =>
        call('aggregate_records', {
          object: 'invoice',
          group_by: ['customer_id', 'customer_id.last_name'],
          measures: [sum('total')],
          ...most('amount', 5),
        }),
      sql: `SELECT customer_id, last_name, sum(total) FROM invoice JOIN customer USING (customer_id)
            GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 5`,
    },
    {
      title: 'the three artists with most tracks sold',
      ask: (call) =>
        call('aggregate_records', {
          object: 'invoice_line',
          group_by: ['track_id.album_id.artist_id.name'],
          measures: [sum('quantity')],
          ...most('amount', 3),
        }),
      sql: `SELECT artist.name, sum(quantity) FROM invoice_line JOIN track USING (track_id) JOIN album USING (album_id)
            JOIN artist USING (artist_id) GROUP BY 1 ORDER BY 2 DESC LIMIT 3`,
    },
    {
      title: "each support rep's customers, and average and largest invoice",
      ask: (call) =>
        call('aggregate_records', {
          object: 'invoice',
          group_by: ['customer_id.support_rep_id.last_name'],
          measures: [
            { op: 'count_distinct', field: 'customer_id' },
            { op: 'avg', field: 'total' },
            { op: 'max', field: 'total' },
          ],
        }),
      sql: `SELECT e.last_name, count(DISTINCT customer_id), avg(total), max(total) FROM invoice
            JOIN customer USING (customer_id) JOIN employee e ON employee_id = support_rep_id GROUP BY 1 ORDER BY 1`,
    },
    {
      title: 'tracks never sold, by genre',
      ask: (call) =>
        call('aggregate_records', {
          object: 'track',
          filter: { invoice_line: { none: {} } },
          group_by: ['genre_id.name'],
          measures: [count],
        }),
      sql: `SELECT genre.name, count(*) FROM track JOIN genre USING (genre_id)
            WHERE track_id NOT IN (SELECT track_id FROM invoice_line) GROUP BY 1 ORDER BY 1`,
    },
    {
      title: 'what is on the largest invoice',
      async ask(call) {
        const { rows } = await call('search_records', {
          object: 'invoice',
          include: ['invoice_line.track'],
          ...most('total', 1),
        })
        return { rows: rows[0].invoice_line.map((line) => [line.track.name, line.unit_price]) }
      },
      sql: `SELECT name, l.unit_price FROM invoice_line l JOIN track USING (track_id)
            WHERE invoice_id = (SELECT invoice_id FROM invoice ORDER BY total DESC LIMIT 1) ORDER BY invoice_line_id`,
    },
  ],
  pagila: [
    {
      title: 'revenue by country and month',
      ask: (call) =>
        call('aggregate_records', {
          object: 'payment',
          group_by: [
            'customer_id.address_id.city_id.country_id.country',
            { field: 'payment_date', part: 'month' },
          ],
          measures: [sum('amount')],
          limit: 1_000,
        }),
      sql: `SELECT country, to_char(payment_date, 'YYYY-MM'), sum(amount) FROM payment JOIN customer USING (customer_id)
            JOIN address USING (address_id) JOIN city USING (city_id) JOIN country USING (country_id) GROUP BY 1, 2 ORDER BY 1, 2`,
    },
    {
      title: 'films never rented',
      ask: (call) =>
        call('search_records', {
          object: 'film',
          filter: { inventory: { none: { rental: { some: {} } } } },
          fields: ['film_id', 'title'],
          limit: 100,
        }),
      sql: `SELECT film_id, title FROM film
            WHERE film_id NOT IN (SELECT film_id FROM rental JOIN inventory USING (inventory_id)) ORDER BY 1`,
    },
    {
      title: 'the ten customers who paid most',
      ask: (call) =>
        call('aggregate_records', {
          object: 'payment',
          group_by: ['customer_id', 'customer_id.email'],
          measures: [sum('amount'), count],
          ...most('amount', 10),
        }),
      sql: `SELECT customer_id, email, sum(amount), count(*) FROM payment JOIN customer USING (customer_id)
            GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 10`,
    },
    {
      title: 'rentals not yet returned, by store and rating',
      ask: (call) =>
        call('aggregate_records', {
          object: 'rental',
          filter: { return_date: null },
          group_by: ['inventory_id.store_id', 'inventory_id.film_id.rating'],
          measures: [count],
        }),
      sql: `SELECT store_id, rating, count(*) FROM rental JOIN inventory USING (inventory_id) JOIN film USING (film_id)
            WHERE return_date IS NULL GROUP BY 1, 2 ORDER BY 1, 2`,
    },
    {
      title: 'the films with trailers of the actor who made most',
      async ask(call) {
        const { rows } = await call('aggregate_records', {
          object: 'film_actor',
          group_by: ['actor_id'],
          measures: [count],
          ...most('count', 1),
        })
        return call('search_records', {
          object: 'film',
          filter: {
            film_actor: { some: { actor_id: rows[0].actor_id } },
            special_features: { contains: 'Trailers' },
          },
          fields: ['film_id', 'title'],
        })
      },
      sql: `SELECT film_id, title FROM film JOIN film_actor USING (film_id) WHERE 'Trailers' = ANY (special_features)
            AND actor_id = (SELECT actor_id FROM film_actor GROUP BY 1 ORDER BY count(*) DESC LIMIT 1) ORDER BY 1`,
    },
    {
      title: 'what comedies earned in each quarter',
      ask: (call) =>
        call('aggregate_records', {
          object: 'payment',
          filter: { 'rental_id.inventory_id.film_id.film_category.category_id.name': 'Comedy' },
          group_by: [{ field: 'payment_date', part: 'quarter' }],
          measures: [sum('amount')],
        }),
      sql: `SELECT to_char(payment_date, 'YYYY-"Q"Q'), sum(amount) FROM payment JOIN rental USING (rental_id)
            JOIN inventory USING (inventory_id) JOIN film_category USING (film_id) JOIN category USING (category_id)
            WHERE name = 'Comedy' GROUP BY 1 ORDER BY 1`,
    },
  ],
}

const MAX_CALLS = 3

const valuesOf = (rows) => rows.map((row) => Object.values(row).map(String))

export async function askQuestions({ name, sql, call }, check) {
  for (const question of QUESTIONS[name]) {
    await check(question.title, async () => {
      let calls = 0
      const answer = await question.ask((...args) => (calls++, call(...args)))
      const expected = await sql({ text: question.sql, rowMode: 'array' })
      assert.equal(answer.error, undefined)
      assert.ok(expected.length > 0 && calls <= MAX_CALLS)
      assert.deepEqual(valuesOf(answer.rows), valuesOf(expected))
    })
  }
}
