-- A made-up outdoor shop. scripts/example turns this into shop.db.

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    price_cents INTEGER NOT NULL
);

CREATE TABLE sales (
    id INTEGER PRIMARY KEY,
    product_id INTEGER NOT NULL REFERENCES products (id),
    quantity INTEGER NOT NULL,
    sold_on TEXT NOT NULL
);

CREATE VIEW best_sellers AS
SELECT name, sum(quantity) AS sold, sum(quantity * price_cents) / 100.0 AS revenue
FROM sales JOIN products ON products.id = product_id
GROUP BY name
ORDER BY revenue DESC;

INSERT INTO products VALUES
    (1, 'Canvas kitbag', 8900),
    (2, 'Brass compass', 3450),
    (3, 'Storm lantern', 4200),
    (4, 'Enamel mug', 1150),
    (5, 'Wool blanket', 6400);

INSERT INTO sales (product_id, quantity, sold_on) VALUES
    (1, 2, '2026-03-02'),
    (4, 6, '2026-03-02'),
    (2, 1, '2026-03-05'),
    (3, 3, '2026-03-09'),
    (1, 3, '2026-03-14'),
    (5, 1, '2026-03-14'),
    (4, 4, '2026-03-21'),
    (2, 4, '2026-03-28');
