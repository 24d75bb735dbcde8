# Fields shared by the api and worker Deployments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: doorbuster
      # Service links would inject DOORBUSTER_* environment variables, the prefix that the configuration uses.
      enableServiceLinks: false
      # Covers graceful shutdown: `http.drain_ms`, in-flight requests, then background tasks.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: doorbuster
          image: doorbuster
          envFrom:
            - configMapRef:
                name: doorbuster
            - secretRef:
                name: doorbuster
          ports:
            - name: admin
              containerPort: 8081
          # All three probes use the admin port, so they do not queue behind public traffic. After startup none depends
          # on Redis or MySQL: an outage neither restarts pods nor removes them from the Service.
          startupProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 2
            # Five minutes, to allow for a schema migration.
            failureThreshold: 150
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
