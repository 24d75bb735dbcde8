apiVersion: v1
kind: Namespace
metadata:
  name: doorbuster
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # `enforce` applies only to pods. This makes `kubectl apply` warn about a Deployment whose pods would be rejected.
    pod-security.kubernetes.io/warn: restricted
