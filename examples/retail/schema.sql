DROP SCHEMA IF EXISTS toolweave_retail CASCADE;
CREATE SCHEMA toolweave_retail;
SET LOCAL search_path = toolweave_retail;

CREATE TABLE customer (
  id text PRIMARY KEY,
  first_name text NOT NULL,
  last_name text NOT NULL,
  email text NOT NULL,
  address1 text NOT NULL,
  address2 text NOT NULL,
  city text NOT NULL,
  state text NOT NULL,
  country text NOT NULL,
  zip text NOT NULL
);

CREATE TABLE payment_method (
  id text PRIMARY KEY,
  customer_id text NOT NULL REFERENCES customer,
  source text NOT NULL,
  brand text,
  last_four text,
  balance numeric(12, 2) CHECK (balance >= 0),
  CHECK ((source = 'gift_card') = (balance IS NOT NULL))
);
CREATE INDEX ON payment_method (customer_id);

CREATE TABLE product (
  id text PRIMARY KEY,
  name text NOT NULL
);

CREATE TABLE variant (
  id text PRIMARY KEY,
  product_id text NOT NULL REFERENCES product,
  options jsonb NOT NULL,
  price numeric(12, 2) NOT NULL,
  available boolean NOT NULL
);

CREATE TABLE "order" (
  id text PRIMARY KEY,
  customer_id text NOT NULL REFERENCES customer,
  status text NOT NULL,
  cancel_reason text,
  address1 text NOT NULL,
  address2 text NOT NULL,
  city text NOT NULL,
  state text NOT NULL,
  country text NOT NULL,
  zip text NOT NULL
);
CREATE INDEX ON "order" (customer_id);

CREATE TABLE order_item (
  order_id text REFERENCES "order",
  position integer,
  variant_id text NOT NULL REFERENCES variant,
  price numeric(12, 2) NOT NULL,
  PRIMARY KEY (order_id, position)
);

CREATE TABLE payment (
  order_id text REFERENCES "order",
  position integer,
  kind text NOT NULL CHECK (kind IN ('payment', 'refund')),
  amount numeric(12, 2) NOT NULL CHECK (amount >= 0),
  payment_method_id text NOT NULL REFERENCES payment_method,
  PRIMARY KEY (order_id, position)
);

CREATE TABLE shipment (
  order_id text REFERENCES "order",
  position integer,
  tracking_ids text[] NOT NULL,
  variant_ids text[] NOT NULL,
  PRIMARY KEY (order_id, position)
);

CREATE TABLE request (
  order_id text PRIMARY KEY REFERENCES "order",
  kind text NOT NULL CHECK (kind IN ('return', 'exchange')),
  payment_method_id text NOT NULL REFERENCES payment_method,
  price_difference numeric(12, 2)
);

CREATE TABLE request_item (
  order_id text REFERENCES request,
  position integer,
  variant_id text NOT NULL REFERENCES variant,
  new_variant_id text REFERENCES variant,
  PRIMARY KEY (order_id, position)
);

-- Covers the text of every row above: one line for each customer, and one named "catalog" for the products.
CREATE VIEW checksum AS
WITH order_part (order_id, line) AS (
  SELECT order_id, 'item' || r::text FROM order_item r
  UNION ALL SELECT order_id, 'payment' || r::text FROM payment r
  UNION ALL SELECT order_id, 'shipment' || r::text FROM shipment r
  UNION ALL SELECT order_id, 'request' || r::text FROM request r
  UNION ALL SELECT order_id, 'requested' || r::text FROM request_item r
), part (owner, line) AS (
  SELECT id, 'customer' || r::text FROM customer r
  UNION ALL SELECT customer_id, 'method' || r::text FROM payment_method r
  UNION ALL SELECT customer_id, 'order' || r::text FROM "order" r
  UNION ALL SELECT customer_id, line FROM order_part JOIN "order" ON id = order_id
  UNION ALL SELECT 'catalog', 'product' || r::text FROM product r
  UNION ALL SELECT 'catalog', 'variant' || r::text FROM variant r
)
SELECT owner COLLATE "C" AS owner, md5(string_agg(line, '' ORDER BY line COLLATE "C")) AS digest
FROM part GROUP BY 1;
