apiVersion: batch/v1
kind: Job
metadata:
  name: nextrank-batch
spec:
  completionMode: Indexed
  completions: 4 # the number after the slash in --shard
  parallelism: 4
  backoffLimitPerIndex: 2
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: batch
          image: nextrank
          args:
            - batch
            - --bundle=/models/shop
            - --top-n=10
            - --workers=2
            - --shard=$(SHARD)/4
            - --out=/results/part-$(SHARD).parquet
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: nextrank, key: REDIS_PASSWORD }
            - { name: NEXTRANK_STATE, value: "redis://:$(REDIS_PASSWORD)@nextrank-redis:6379/0" }
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: results, mountPath: /results }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: models, persistentVolumeClaim: { claimName: nextrank-models } }
        - { name: results, persistentVolumeClaim: { claimName: nextrank-results } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nextrank-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 20Gi }
