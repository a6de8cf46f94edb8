apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nextrank-redis
spec:
  serviceName: nextrank-redis
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: nextrank-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nextrank-redis }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7.4
          command: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          ports: [{ name: redis, containerPort: 6379 }]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: nextrank, key: REDIS_PASSWORD }
          # Above `maxmemory`, as rewriting the log needs room too.
          resources:
            requests: { cpu: 250m, memory: 2Gi }
            limits: { memory: 3Gi }
          readinessProbe:
            exec: { command: [redis-cli, -e, ping] }
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/redis, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - { name: settings, configMap: { name: nextrank-redis } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 8Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: nextrank-redis
spec:
  selector: { app.kubernetes.io/name: nextrank-redis }
  ports: [{ name: redis, port: 6379, targetPort: redis }]
