# The public API, behind the Ingress.
apiVersion: v1
kind: Service
metadata:
  name: doorbuster-public
spec:
  selector:
    app.kubernetes.io/name: doorbuster
    app.kubernetes.io/component: api
  ports:
    - name: public
      port: 8080
      targetPort: public
      appProtocol: http
