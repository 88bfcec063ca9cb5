apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: churn
spec:
  predictor:
    annotations:
      shardline-version: '3'
    model:
      modelFormat:
        name: onnx
      protocolVersion: v2
      args:
      - --model-control-mode=explicit
      - --load-model=churn
      storageUri: file:///tmp/shardline-sample/models
