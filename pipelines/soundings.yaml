# Will there be a storm? Trained from a folder of NetCDF files, which `make arrays-demo` makes up.
# A row is one ascent. temperature and humidity are tensors of shape [12], and wind is one of shape [12, 2].
version: 1
name: storms
source:
  uri: data/soundings/
  variables: [temperature, humidity, wind, station, storm]
  sample_dimension: time
label: {column: storm, task: binary}
split: {time: time, validation: 2025-09-01, test: 2025-11-01}
features:
  exclude: [time]
train: {model: mlp, seed: 0}
export: [savedmodel, onnx]
