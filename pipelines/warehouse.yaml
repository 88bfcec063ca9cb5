# Will an order be returned? Trained each night on the last 90 days, of which a run reads only those that are new.
# `make warehouse-demo` makes the database, with made-up orders, and runs two nights. For a real one, change `uri`:
#   uri: postgresql://reader@db.example.com/shop
#   password: {env: DB_PASSWORD}
version: 1
name: returns
params: {start: 2026-01-01, end: 2026-04-01}
source:
  uri: duckdb:///data/warehouse.duckdb
  query: |
    SELECT o.order_id, o.placed_at, o.category, o.amount, o.discount, o.items, o.channel,
           c.country, c.member, o.returned
    FROM orders o JOIN customers c USING (customer_id)
  partition:
    column: placed_at
    every: 1d
    start: "{start}"
    end: "{end}"
    closed_before: "{end}"  # The rows of a day that is over never change.
label: {column: returned, task: binary}
split: {train: 0.8, validation: 0.1, test: 0.1, key: order_id}
features:
  exclude: [order_id]
  columns:
    amount: [log1p, zscore]
    placed_at: [{calendar: hour}, vocabulary]
train: {model: mlp, seed: 0, epochs: 5}
export: [savedmodel, onnx]
publish: {uri: data/models}  # This turns the gates on.
