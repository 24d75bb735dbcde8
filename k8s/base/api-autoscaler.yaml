# An autoscaler takes a minute to react and a sale can sell out in seconds: raise minReplicas before the sale.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: doorbuster-api
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: doorbuster-api
  minReplicas: 3
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 50
  behavior:
    scaleDown:
      # Load peaks again when the first unpaid orders expire.
      stabilizationWindowSeconds: 1800
