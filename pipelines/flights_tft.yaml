# Will a flight that has just left arrive late? With a tensorflow-transform module beside a declared feature.
# `make demo` fetches the data.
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
