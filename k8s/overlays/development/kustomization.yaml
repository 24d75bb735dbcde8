# Doorbuster with in-cluster Redis and MySQL, sized for a local cluster. Neither has a standby.
# Apply this, then run create-secrets.sh once.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: doorbuster
resources:
  - ../../base
  - ../../../config
  - redis-stateful-set.yaml
  - redis-service.yaml
  - mysql-stateful-set.yaml
  - mysql-service.yaml
  - network-replicas-to-stores.yaml
  - network-stores.yaml
replicas:
  - name: doorbuster-worker
    count: 1
patches:
  - target:
      kind: Deployment
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 100m, memory: 128Mi}
  - target:
      kind: HorizontalPodAutoscaler
    patch: |
      - op: replace
        path: /spec/minReplicas
        value: 2
      - op: replace
        path: /spec/maxReplicas
        value: 3
