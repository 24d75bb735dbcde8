# The public port only. The admin port is not exposed outside the cluster.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: doorbuster
spec:
  rules:
    - host: doorbuster.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: doorbuster-public
                port:
                  name: public
