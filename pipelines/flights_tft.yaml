# The flights of flights.yaml, with a tensorflow-transform module beside a declared feature.
version: 1
name: flights-tft
source:
  uri: data/flights.csv.zip
  derive:
    late: arr_delay > 15
label: {column: late, task: binary}
features:
  module: flights_preprocessing.py
  add:
    date: [{cross: [month, day]}]
train: {epochs: 12}
