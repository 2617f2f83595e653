apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ringfort
resources: [server.yaml, gateway.yaml]
images:
  - name: ringfort
    newName: ringfort  # where you pushed it
    newTag: latest
