# The base, and a runtime for `launcher: trainjob`. Kubeflow Trainer must be installed first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shardline
resources:
  - ../base
  - runtime.yaml
