apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, autoscaler.yaml, disruption-budget.yaml, redis.yaml]
components: [../image]
# The generated name holds a hash of the file, so editing it starts a rolling update.
configMapGenerator:
  - name: nextrank
    files: [nextrank.toml]
  - name: nextrank-redis
    files: [redis.conf]
