import { ALL, tool } from '../support/shop.ts'

const id = { name: 'id', type: 'integer', primary: true }
const integer = (name) => ({ name, type: 'integer' })
const note = { name: 'note', type: 'string' }
const permissions = { support: ALL, admin: ALL }

/** Tables whose ids, counts and amounts are all small numbers, so that one is easily taken for another. */
export const parcels = {
  sql: `CREATE TABLE parcel (id serial PRIMARY KEY, note text, weight int);
    CREATE TABLE payment (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parcel_id int REFERENCES parcel, amount int,
      note text, reference uuid DEFAULT gen_random_uuid());
    CREATE TABLE rate (id int PRIMARY KEY, price int)`,
  objects: [
    { name: 'parcel', fields: [id, note, integer('weight')], permissions },
    {
      name: 'payment',
      fields: [
        id,
        { name: 'parcel_id', type: 'relation', target: 'parcel' },
        integer('amount'),
        note,
        { name: 'reference', type: 'uuid' },
      ],
      permissions,
    },
    { name: 'rate', fields: [id, integer('price')], permissions },
  ],
}

export const emptyParcels = `TRUNCATE parcel, payment, rate RESTART IDENTITY; INSERT INTO rate VALUES (1, 1)`

export const pureTool = (name, handler) => tool(name, handler, { pure: true })
