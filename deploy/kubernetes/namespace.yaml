apiVersion: v1
kind: Namespace
metadata:
  name: warmcell
  labels:
    # No pod is privileged, but the baseline level refuses their AppArmor profile and procMount.
    pod-security.kubernetes.io/enforce: privileged
