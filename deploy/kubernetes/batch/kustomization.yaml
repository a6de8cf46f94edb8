# Recommendations for every user. It reads the volume of `nightly` and the store of `base`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
components: [../image]
