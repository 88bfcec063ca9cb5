# For a small shared cluster: a namespace of its own, with a ceiling that a mistyped `workers` cannot pass.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shardline-dev
resources:
  - ../base
  - limits.yaml
