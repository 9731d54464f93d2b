# PYTHONPATH=examples/plugins moorage simulate --config examples/plugins/config.yaml -f examples/plugins/cluster.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: moorage
profiles:
  - schedulerName: moorage
    plugins:
      multiPoint:
        enabled:
          - name: coolest_node:CoolestNode
            weight: 5
          - name: team_nodes:TeamNodes
          - name: approval:Approval
    pluginConfig:
      - name: team_nodes:TeamNodes
        args:
          exemptNamespaces: [kube-system, monitoring]
      - name: approval:Approval
        args:
          timeoutSeconds: 300
