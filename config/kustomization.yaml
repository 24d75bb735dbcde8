# Provides the Redis and MySQL configuration to k8s/overlays/development: kustomize reads no file outside an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: redis
    files: [redis.conf]
  - name: mysql
    files: [mysql.cnf]
