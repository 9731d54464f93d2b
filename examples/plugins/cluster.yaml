apiVersion: v1
kind: Node
metadata:
  name: warm
  labels:
    example.com/inlet-celsius: "31"
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: cool
  labels:
    example.com/inlet-celsius: "22"
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: cold
  labels:
    example.com/inlet-celsius: "15"
    example.com/team: research
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: default
spec:
  schedulerName: moorage
  containers:
    - {name: main, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  namespace: research
spec:
  schedulerName: moorage
  containers:
    - {name: main, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: migrate
  namespace: default
  annotations:
    example.com/approval: requested
spec:
  schedulerName: moorage
  containers:
    - {name: main, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}
