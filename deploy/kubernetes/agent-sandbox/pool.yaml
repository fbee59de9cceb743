# Servers that are started in advance, each for one tenant to claim. None is part of a cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: warmcell-tenant
data:
  warmcell.conf: |
    listen = 0.0.0.0:8420
    log-format = json
    state-dir = /var/lib/warmcell/state
    max-sessions = 32
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: warmcell
spec:
  # In from pods with this label, and nothing out.
  networkPolicy:
    ingress:
      - from:
          - podSelector:
              matchLabels: { warmcell: client }
        ports:
          - port: 8420
    egress: []
  podTemplate:
    spec:
      runtimeClassName: warmcell
      hostUsers: false
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 160
      securityContext:
        runAsNonRoot: true
        runAsUser: 65520
        runAsGroup: 65520
        fsGroup: 65520
        fsGroupChangePolicy: OnRootMismatch
      containers:
        # It has no WARMCELL_TOKEN, so that each server makes an admin key of its own.
        - name: warmcell
          image: registry.example.com/warmcell:0.1.0
          args: [serve]
          ports:
            - { name: http, containerPort: 8420 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            procMount: Unmasked
            appArmorProfile: { type: Unconfined }
            seccompProfile: { type: Localhost, localhostProfile: warmcell.json }
          volumeMounts:
            - { name: state, mountPath: /var/lib/warmcell }
            - { name: config, mountPath: /etc/warmcell }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: warmcell-tenant } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata:
  name: warmcell
spec:
  replicas: 2
  sandboxTemplateRef: { name: warmcell }
  updateStrategy: { type: Recreate }
