apiVersion: v1
kind: Namespace
metadata:
  name: shardline
  labels:
    # Whoever may create a job may create its pods, so the namespace limits what a pod can be.
    pod-security.kubernetes.io/enforce: baseline
