# Will a flight that has just left arrive late? With a PyTorch model of your own, on two local workers.
# `make demo` fetches the data.
version: 1
name: flights-torch
source:
  uri: data/flights.csv.zip
  derive:
    late: arr_delay > 15
label: {column: late, task: binary}
features:
  exclude: [arr_time, arr_delay, air_time, year]
  columns:
    dep_delay: [log1p, zscore]
  add:
    date: [{cross: [month, day]}]
shards: {format: parquet}
train:
  framework: torch
  model: models.residual:build
  options: {width: 128, blocks: 2}
  workers: 2
  epochs: 6
