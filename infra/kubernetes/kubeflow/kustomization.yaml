# The base, in the namespace where Kubeflow Pipelines starts its runs. With several users, name your profile's here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../base
patches:
  # That namespace is Kubeflow's, and so are its labels.
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shardline
