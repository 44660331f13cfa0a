-- The source of workspace/shop.db: sqlite3 workspace/shop.db < shop.sql
PRAGMA page_size = 512;
CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, note TEXT DEFAULT 'none');
INSERT INTO people VALUES (1, 'Ann', NULL), (2, 'Bo', ''), (3, 'Cy', 'NULL');
CREATE TABLE "order items" (person INTEGER REFERENCES people ON DELETE CASCADE, price REAL);
CREATE INDEX by_person ON "order items" (person, price);
INSERT INTO "order items" VALUES (1, 2.5), (1, 4);
CREATE VIEW totals AS SELECT person, sum(price) AS total FROM "order items" GROUP BY person;
