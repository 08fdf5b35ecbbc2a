-- `source` holds the three JSON files. PostgreSQL parses them, so no price passes through a float.
CREATE TEMPORARY TABLE entry ON COMMIT DROP AS
SELECT file, key AS id, value AS doc FROM source, jsonb_each(content);

INSERT INTO customer
SELECT id, doc #>> '{name,first_name}', doc #>> '{name,last_name}', doc ->> 'email', address.*
FROM entry, jsonb_to_record(doc -> 'address')
  AS address (address1 text, address2 text, city text, state text, country text, zip text)
WHERE file = 'users';

INSERT INTO payment_method
SELECT key, id, value ->> 'source', value ->> 'brand', value ->> 'last_four', (value ->> 'balance')::numeric
FROM entry, jsonb_each(doc -> 'payment_methods') WHERE file = 'users';

INSERT INTO product SELECT id, doc ->> 'name' FROM entry WHERE file = 'products';

INSERT INTO variant
SELECT key, id, value -> 'options', (value ->> 'price')::numeric, (value ->> 'available')::boolean
FROM entry, jsonb_each(doc -> 'variants') WHERE file = 'products';

INSERT INTO "order"
SELECT id, doc ->> 'user_id', doc ->> 'status', doc ->> 'cancel_reason', address.*
FROM entry, jsonb_to_record(doc -> 'address')
  AS address (address1 text, address2 text, city text, state text, country text, zip text)
WHERE file = 'orders';

INSERT INTO order_item
SELECT id, ordinality, value ->> 'item_id', (value ->> 'price')::numeric
FROM entry, jsonb_array_elements(doc -> 'items') WITH ORDINALITY WHERE file = 'orders';

INSERT INTO payment
SELECT id, ordinality, value ->> 'transaction_type', (value ->> 'amount')::numeric, value ->> 'payment_method_id'
FROM entry, jsonb_array_elements(doc -> 'payment_history') WITH ORDINALITY WHERE file = 'orders';

INSERT INTO shipment
SELECT id, ordinality, tracking_id, item_ids
FROM entry, jsonb_array_elements(doc -> 'fulfillments') WITH ORDINALITY,
  jsonb_to_record(value) AS parcel (tracking_id text[], item_ids text[])
WHERE file = 'orders';

ANALYZE customer, payment_method, product, variant, "order", order_item, payment, shipment, request, request_item;
