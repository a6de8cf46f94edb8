apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 1
  progressDeadlineSeconds: 1800
  strategy: { type: Recreate } # a rolling update would need a second GPU
  selector:
    matchLabels: { app.kubernetes.io/name: vllm }
  template:
    metadata:
      labels: { app.kubernetes.io/name: vllm }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # the Service's VLLM_PORT would be read as a setting
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.35.0
          command: [vllm, serve, Qwen/Qwen2.5-7B-Instruct, --enable-prefix-caching]
          # In bfloat16, most of 200 labels' logits would tie.
          args: [--hf-overrides, '{"head_dtype": "float32"}']
          ports: [{ name: http, containerPort: 8000 }]
          env:
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: { name: nextrank, key: VLLM_API_KEY, optional: true }
          resources:
            requests: { cpu: "2", memory: 16Gi }
            limits: { nvidia.com/gpu: 1 }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 10
            failureThreshold: 180
          readinessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: weights, mountPath: /root/.cache/huggingface }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: weights, persistentVolumeClaim: { claimName: vllm-weights } }
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 2Gi } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: vllm-weights
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 40Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: { app.kubernetes.io/name: vllm }
  ports: [{ name: http, port: 8000, targetPort: http }]
---
# vLLM's key guards /v1, but not /invocations, /generative_scoring or /pause.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vllm
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: vllm }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: nextrank }
      ports: [{ port: http }]
