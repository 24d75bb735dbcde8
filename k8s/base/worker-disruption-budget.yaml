apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: doorbuster-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: doorbuster
      app.kubernetes.io/component: worker
