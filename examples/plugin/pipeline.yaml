# Uses all four plug-ins. `python accounts.py accounts.fwf` makes its rows up.
name: accounts
source:
  uri: accounts.fwf
  widths: {id: 6, city: 12, balance: 12, months: 4, closed: 4}
label: closed
features:
  exclude: [id]
  columns:
    balance: [{winsorize: 0.02}, zscore]
train: {model: ridge, alpha: 2.0}
export: [onnx, coefficients]
