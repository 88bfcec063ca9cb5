apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shardline
labels:
  - pairs:
      app.kubernetes.io/part-of: shardline
resources:
  - namespace.yaml
  - launcher.yaml
  - pipelines.yaml
  - network-policy.yaml
