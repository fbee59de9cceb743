apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: warmcell

resources:
  - namespace.yaml
  - servers.yaml
  - proxy.yaml

images:
  - name: warmcell
    newName: registry.example.com/warmcell
    newTag: 0.1.0

configMapGenerator:
  # A change to either of these two restarts its pods, one at a time.
  - name: warmcell
    files: [warmcell.conf]
  - name: proxy
    files: [haproxy.cfg, unavailable.http]
  # The servers read this one again by themselves.
  - name: nodes
    files: [nodes]
    options: { disableNameSuffixHash: true }
