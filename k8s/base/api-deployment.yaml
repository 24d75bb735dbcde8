# Serves the public and admin APIs. replica-patch.yaml has the shared fields.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doorbuster-api
spec:
  # No `replicas`: the autoscaler owns the count, and an apply must not reset it.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: doorbuster
      app.kubernetes.io/component: api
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
          args: [serve, --role, api]
          ports:
            - name: public
              containerPort: 8080
          # No CPU limit: it would throttle the pod at the peak, when a sale opens.
          resources:
            requests:
              cpu: "2"
              memory: 512Mi
            limits:
              memory: 512Mi
