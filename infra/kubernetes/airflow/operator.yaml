# An Airflow outside the cluster connects as this account. One inside keeps its own: bind that to the role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardline-airflow
  labels:
    app.kubernetes.io/part-of: shardline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shardline-airflow
  labels:
    app.kubernetes.io/part-of: shardline
rules:
  # `list` finds the pod of an earlier try, and `patch` marks one that a retry must not reattach to.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To say why a pod is pending.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To hand Airflow's connections to a pod. Leave this out if the DAGs name none.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shardline-airflow
  labels:
    app.kubernetes.io/part-of: shardline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shardline-airflow
subjects:
  - kind: ServiceAccount
    name: shardline-airflow
