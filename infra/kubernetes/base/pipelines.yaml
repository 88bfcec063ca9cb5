# What Kubeflow Pipelines' own programs ask for. They run in each task's pods, under the run's service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shardline-pipelines
rules:
  # Where KFP keeps its artifacts, and the key to that store. Add any other Secret that this ConfigMap names.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  # The scheduled time. Without this, the driver takes the present for it, and a late run reads the wrong window.
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  # Argo's executor reports a task's outputs in one of these.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shardline-pipelines
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shardline-pipelines
subjects:
  - kind: ServiceAccount
    name: shardline
