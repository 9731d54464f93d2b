apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: moorage
  resourceName: moorage
profiles:
  - schedulerName: moorage
