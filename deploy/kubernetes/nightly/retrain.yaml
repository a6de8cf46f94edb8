apiVersion: batch/v1
kind: CronJob
metadata:
  name: nextrank-retrain
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # another try would only repeat the gate's refusal
      activeDeadlineSeconds: 21600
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
            - name: retrain
              image: nextrank
              args: [retrain, --bundle=/models/shop]
              env:
                - name: REDIS_PASSWORD
                  valueFrom:
                    secretKeyRef: { name: nextrank, key: REDIS_PASSWORD }
                - { name: NEXTRANK_STATE, value: "redis://:$(REDIS_PASSWORD)@nextrank-redis:6379/0" }
              resources:
                requests: { cpu: "2", memory: 4Gi }
                limits: { memory: 8Gi }
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: models, mountPath: /models }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - { name: models, persistentVolumeClaim: { claimName: nextrank-models } }
            - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nextrank-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 20Gi }
