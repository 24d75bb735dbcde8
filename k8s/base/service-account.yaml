apiVersion: v1
kind: ServiceAccount
metadata:
  name: doorbuster
# Replicas coordinate through Redis and MySQL, and never call the Kubernetes API.
automountServiceAccountToken: false
