# The way in. Put your ingress or load balancer, with TLS, in front of it.
apiVersion: v1
kind: Service
metadata:
  name: warmcell
spec:
  selector: { app: warmcell-proxy }
  ports:
    - { name: http, port: 8420 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxy
spec:
  replicas: 2
  selector:
    matchLabels: { app: warmcell-proxy }
  template:
    metadata:
      labels: { app: warmcell-proxy }
    spec:
      automountServiceAccountToken: false
      # The image's stop signal lets open requests finish.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        runAsGroup: 99
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: haproxy
          image: haproxy:3.2
          ports:
            - { name: http, containerPort: 8420 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /usr/local/etc/haproxy }
      volumes:
        - { name: config, configMap: { name: proxy } }
