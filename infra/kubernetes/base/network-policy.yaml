# TensorFlow's and PyTorch's ports have no authentication, so only workers may reach workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shardline-workers
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: shardline
      app.kubernetes.io/component: training
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/managed-by: shardline
              app.kubernetes.io/component: training
