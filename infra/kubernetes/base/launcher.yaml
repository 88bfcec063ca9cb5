# The steps run as this account. Workers use it too, for its cloud identity, but get no token for the API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shardline-launcher
rules:
  # `patch` hands a job to the launcher that reattaches to it.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, patch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs]
    verbs: [create, delete, get, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [create, delete, get, patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, delete, get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To say why pods are pending.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shardline-launcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shardline-launcher
subjects:
  - kind: ServiceAccount
    name: shardline
