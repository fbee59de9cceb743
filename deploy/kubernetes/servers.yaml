# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: warmcell }
  ports:
    - { name: http, port: 8420 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warmcell
spec:
  serviceName: nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: warmcell }
  template:
    metadata:
      labels: { app: warmcell }
    spec:
      runtimeClassName: warmcell
      hostUsers: false
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time to pause the sessions.
      terminationGracePeriodSeconds: 300
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: warmcell }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65520
        runAsGroup: 65520
        fsGroup: 65520
        # Or each start would change the modes of sessions' files.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: warmcell
          image: warmcell
          args: [serve, --node, $(NODE), --cluster, /etc/warmcell-nodes/nodes]
          env:
            - name: NODE
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: WARMCELL_TOKEN
              valueFrom:
                secretKeyRef: { name: warmcell, key: admin }
            - name: WARMCELL_METRICS_TOKEN
              valueFrom:
                secretKeyRef: { name: warmcell, key: metrics, optional: true }
          ports:
            - { name: http, containerPort: 8420 }
          # Not /readyz: a full or draining node must still get its own sessions' requests.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { memory: 16Gi }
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
            - { name: nodes, mountPath: /etc/warmcell-nodes }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: warmcell } }
        - { name: nodes, configMap: { name: nodes } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 200Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warmcell
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: warmcell }
---
# Nodes pass clients' keys to each other in plain HTTP. Add your Prometheus here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warmcell
spec:
  podSelector:
    matchLabels: { app: warmcell }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - { key: app, operator: In, values: [warmcell, warmcell-proxy] }
      ports:
        - port: http
