apiVersion: v1
kind: ResourceQuota
metadata:
  name: shardline
spec:
  hard:
    pods: "12"
    requests.cpu: "16"
    requests.memory: 64Gi
    requests.nvidia.com/gpu: "2"
---
# A quota on requests refuses pods that make none.
apiVersion: v1
kind: LimitRange
metadata:
  name: shardline
spec:
  limits:
    - type: Container
      defaultRequest:
        cpu: 100m
        memory: 512Mi
