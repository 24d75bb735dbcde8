# Cluster-internal, for the shop's backend and for operators.
apiVersion: v1
kind: Service
metadata:
  name: doorbuster-admin
spec:
  selector:
    app.kubernetes.io/name: doorbuster
    app.kubernetes.io/component: api
  ports:
    - name: admin
      port: 8081
      targetPort: admin
      appProtocol: http
