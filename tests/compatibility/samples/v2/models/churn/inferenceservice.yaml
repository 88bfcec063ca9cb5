# a KServe pod cannot read a local folder; to use KServe, publish to s3:// or gs://, or name the claim that holds the folder in `resources.volumes`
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
      runtime: kserve-tritonserver
      protocolVersion: v2
      storageUri: /tmp/shardline-sample/models/churn/_shardline/kserve/3
