# Shared by all environments. Requires an overlay for access to Redis and MySQL, and a Secret named `doorbuster`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: doorbuster
labels:
  - pairs:
      app.kubernetes.io/part-of: doorbuster
resources:
  - namespace.yaml
  - service-account.yaml
  - api-deployment.yaml
  - api-autoscaler.yaml
  - api-disruption-budget.yaml
  - worker-deployment.yaml
  - worker-disruption-budget.yaml
  - public-service.yaml
  - admin-service.yaml
  - ingress.yaml
  - network-deny-all.yaml
  - network-replicas.yaml
patches:
  - path: replica-patch.yaml
    target:
      kind: Deployment
# The generated name includes a hash, so a configuration change triggers a rollout.
configMapGenerator:
  - name: doorbuster
    envs:
      - settings.env
images:
  - name: doorbuster
    newTag: 0.2.0
