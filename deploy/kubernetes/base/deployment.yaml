apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextrank
spec:
  # No `replicas`: each apply would undo the autoscaler's choice.
  selector:
    matchLabels: { app.kubernetes.io/name: nextrank }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nextrank }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40 # longer than drain_s plus shutdown_timeout_s
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: nextrank }
      containers:
        - name: nextrank
          image: nextrank
          ports: [{ name: http, containerPort: 8000 }]
          envFrom:
            - secretRef: { name: nextrank } # the keys, and REDIS_PASSWORD
          env:
            - { name: NEXTRANK_CONFIG, value: /etc/nextrank/nextrank.toml }
            # A stopping pod still gets requests until every node has dropped its endpoint.
            - { name: NEXTRANK_DRAIN_S, value: "10" }
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: nextrank, key: REDIS_PASSWORD }
            - { name: NEXTRANK_STATE, value: "redis://:$(REDIS_PASSWORD)@nextrank-redis:6379/0" }
            # Redis needs several times what is kept, within the `maxmemory` of redis.conf.
            - { name: NEXTRANK_KEEP_EVENTS_MB, value: "128" }
            - { name: NEXTRANK_KEEP_RANKINGS_MB, value: "256" }
          # One worker uses one core. There is no CPU limit, as throttling shows up in the p99.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          # Also /readyz, but patient: a backend that stays stuck needs a restart.
          livenessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 8
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/nextrank, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: nextrank } }
        - { name: tmp, emptyDir: {} }
