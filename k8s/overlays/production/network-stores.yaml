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
    # Restrict these to the subnets of Redis and MySQL.
    - to:
        - ipBlock:
            cidr: 10.0.0.0/8
        - ipBlock:
            cidr: 172.16.0.0/12
        - ipBlock:
            cidr: 192.168.0.0/16
      ports:
        - port: 3306
        # Redis without and with TLS, and Sentinel.
        - port: 6379
        - port: 6380
        - port: 26379
