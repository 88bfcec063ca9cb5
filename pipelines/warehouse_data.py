"""Make the DuckDB file that warehouse.yaml reads: 300 made-up orders a day, from 2025 until a year from today.

Usage: python pipelines/warehouse_data.py [FILE]
"""

import sys
from pathlib import Path

import duckdb

# Each value is a function of its row's number, so the days that two runs of this script share are the same.
_SQL = """
CREATE MACRO chance(n, salt) AS (md5_number(n || salt) % 1000000)::DOUBLE / 1000000;
CREATE MACRO pick(n, salt, choices) AS choices[1 + floor(chance(n, salt) * len(choices))::INTEGER];

CREATE TABLE customers AS
SELECT n AS customer_id, pick(n, 'country', ['DE', 'FR', 'GB', 'SE', 'US', NULL]) AS country,
       chance(n, 'member') < 0.3 AS member
FROM range(5000) AS numbers (n);

CREATE TABLE orders AS
SELECT n AS order_id, floor(chance(n, 'customer') * 5000)::BIGINT AS customer_id,
       TIMESTAMPTZ '2025-01-01 00:00:00+00' + to_seconds(n * 288) AS placed_at,
       pick(n, 'category', ['books', 'clothes', 'garden', 'phones', 'shoes']) AS category,
       exp(2 + 4 * chance(n, 'amount'))::DECIMAL(10, 2) AS amount,
       pick(n, 'discount', [NULL, NULL, 0.1, 0.25, 0.5]) AS discount,
       pick(n, 'items', [1, 1, 1, 2, 3, 6]) AS items,
       pick(n, 'channel', ['app', 'shop', 'web']) AS channel,
       chance(n, 'returned') < 1 / (1 + exp(
           4.5 - 2 * (category IN ('clothes', 'shoes'))::INTEGER - 0.4 * ln(amount) - 0.3 * items
           + 1.5 * (channel = 'shop')::INTEGER + 2 * coalesce(discount, 0)
       )) AS returned
FROM range(300 * (current_date + 366 - DATE '2025-01-01')) AS numbers (n);
"""


def make(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with duckdb.connect(path) as connection:
        connection.execute(_SQL)


if __name__ == "__main__":
    make(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "data" / "warehouse.duckdb")
