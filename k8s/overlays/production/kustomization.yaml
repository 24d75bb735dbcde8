# Doorbuster with external Redis and MySQL. Copy this directory, and set the image, the host and their subnets.
# Create the Secret `doorbuster` yourself: docs/operations.md lists its keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: doorbuster
resources:
  - ../../base
  - network-stores.yaml
images:
  - name: doorbuster
    newName: registry.example.com/doorbuster
patches:
  - target:
      kind: Ingress
    patch: |
      - op: replace
        path: /spec/rules/0/host
        value: drop.example.com
      - op: add
        path: /spec/tls
        value:
          - hosts: [drop.example.com]
            secretName: doorbuster-tls
