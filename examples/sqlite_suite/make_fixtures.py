"""Writes fixtures/shop.db. Run it only to change the test data: no run ever touches that file."""

import sqlite3
from contextlib import closing
from pathlib import Path

SHOP = """
CREATE TABLE products (sku TEXT PRIMARY KEY, name TEXT, price REAL, stock INTEGER);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY AUTOINCREMENT, customer TEXT, sku TEXT, quantity INTEGER, total REAL,
    status TEXT DEFAULT 'open', created_at TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE credits (
    id INTEGER PRIMARY KEY AUTOINCREMENT, customer TEXT, amount REAL,
    voucher TEXT DEFAULT (lower(hex(randomblob(16)))), created_at TEXT DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO products VALUES
    ('KT-2210', 'Kettle', 37.35, 120), ('MG-1040', 'Mug', 6.8, 480),
    ('TP-3305', 'Teapot', 24.9, 65), ('TR-4418', 'Tray', 15.25, 210),
    ('GR-5120', 'Grinder', 58.4, 44);
INSERT INTO orders (id, customer, sku, quantity, total) VALUES
    (5101, 'C-301', 'MG-1040', 40, 272), (5102, 'C-302', 'KT-2210', 2, 74.7),
    (5103, 'C-303', 'TP-3305', 5, 124.5), (5104, 'C-304', 'GR-5120', 1, 58.4);
"""

database = Path(__file__).with_name("fixtures") / "shop.db"
database.parent.mkdir(exist_ok=True)
database.unlink(missing_ok=True)
with closing(sqlite3.connect(database)) as connection:
    connection.executescript(SHOP)
