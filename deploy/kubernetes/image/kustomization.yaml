apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: nextrank
    newName: nextrank # where you pushed it
    newTag: 0.1.0
