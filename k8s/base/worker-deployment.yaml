# Writes orders to MySQL, expires them, admits from waiting rooms and delivers webhooks.
# replica-patch.yaml has the shared fields.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doorbuster-worker
spec:
  # A sale has one writer at a time, so more workers help only with more open sales. The second is a standby.
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: doorbuster
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      # Soft constraints, so that a zone outage does not block scaling in the other zones.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: doorbuster
          args: [serve, --role, worker]
          # No CPU limit: it would throttle the pod at the peak, when a sale opens.
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 512Mi
