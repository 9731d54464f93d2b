# The next version of web in cluster.yaml. kubectl would apply it, and the rollout would never finish:
# a new pod must start before an old one stops, and no node has room for both.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example.com/web:2
          resources:
            requests: {cpu: 3, memory: 2Gi}
