# A small cluster, written by hand. A dump from `moorage snapshot` or kubectl is read in the same way.
#
#   moorage explain -f examples/cluster.yaml
#   moorage simulate -f examples/cluster.yaml -f examples/web-v2.yaml --check
apiVersion: v1
kind: List
items:
  # Three general nodes, one of them cordoned, and a GPU node that is tainted.
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-a
      labels: {kubernetes.io/hostname: node-a, topology.kubernetes.io/zone: zone-a, pool: general}
    status: &general
      capacity: {cpu: 4, memory: 16Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-b
      labels: {kubernetes.io/hostname: node-b, topology.kubernetes.io/zone: zone-b, pool: general}
    status: *general
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-c
      labels: {kubernetes.io/hostname: node-c, topology.kubernetes.io/zone: zone-c, pool: general}
    spec: {unschedulable: true}
    status: *general
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-a
      labels: {kubernetes.io/hostname: gpu-a, topology.kubernetes.io/zone: zone-a, pool: gpu}
    spec:
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status:
      capacity: {cpu: 8, memory: 32Gi, pods: 110, nvidia.com/gpu: 1}

  # A Deployment and its two running pods.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec: &web
          containers:
            - name: web
              image: example.com/web:1
              resources:
                requests: {cpu: 1500m, memory: 2Gi}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-v1-a
      <<: &of-web
        labels: {app: web, pod-template-hash: v1}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-v1, controller: true}]
    spec: {<<: *web, nodeName: node-a}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-v1-b, <<: *of-web}
    spec: {<<: *web, nodeName: node-b}

  # Pending: its selector is misspelt.
  - apiVersion: v1
    kind: Pod
    metadata: {name: mailer}
    spec:
      nodeSelector: {pool: genral}
      containers:
        - name: mailer
          image: example.com/mailer:1
          resources:
            requests: {cpu: 250m, memory: 256Mi}
    status: {phase: Pending}

  # Pending: no open node has 3 cpu free.
  - apiVersion: v1
    kind: Pod
    metadata: {name: report}
    spec:
      nodeSelector: {pool: general}
      containers:
        - name: report
          image: example.com/report:1
          resources:
            requests: {cpu: 3, memory: 4Gi}
    status: {phase: Pending}
