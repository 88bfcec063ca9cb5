# The base, and what Airflow needs to start the steps as pods in this namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shardline
resources:
  - ../base
  - operator.yaml
