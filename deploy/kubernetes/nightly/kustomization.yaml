# The base, with the bundle on a shared volume and a job that retrains it every night.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, retrain.yaml]
components: [../image]
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: nextrank
      spec:
        template:
          spec:
            containers:
              - name: nextrank
                env: [{ name: NEXTRANK_BUNDLE, value: /models/shop }]
                resources:
                  limits: { memory: 3Gi } # a swap runs two workers for a moment
                volumeMounts: [{ name: models, mountPath: /models, readOnly: true }]
            volumes:
              - { name: models, persistentVolumeClaim: { claimName: nextrank-models } }
