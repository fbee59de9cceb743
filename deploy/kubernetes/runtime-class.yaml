# For machines that have been prepared as README.md says.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: warmcell
handler: warmcell
scheduling:
  nodeSelector: { warmcell: prepared }
