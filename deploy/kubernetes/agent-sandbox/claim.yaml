# One for each tenant. Deleting it deletes that tenant's server and state.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxClaim
metadata:
  name: acme
spec:
  warmPoolRef: { name: warmcell }
