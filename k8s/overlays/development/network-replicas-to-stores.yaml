apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: replicas-to-stores
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: doorbuster
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/component: store
      ports:
        - port: 3306
        - port: 6379
