# The replicas' ingress and egress rules. Each overlay adds egress to its Redis and MySQL.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: replicas
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: doorbuster
  policyTypes: [Ingress, Egress]
  ingress:
    # Set this label on the ingress controller's namespace.
    - from:
        - namespaceSelector:
            matchLabels:
              doorbuster/public-client: "true"
      ports:
        - port: public
    # Set this label on the namespaces of Prometheus and the shop's backend.
    - from:
        - namespaceSelector:
            matchLabels:
              doorbuster/admin-client: "true"
      ports:
        - port: admin
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
    # The shop's JWKS endpoint and webhook receivers.
    - ports:
        - port: 443
    # In-cluster webhook receivers and trace collectors, on any port.
    - to:
        - namespaceSelector:
            matchLabels:
              doorbuster/admin-client: "true"
