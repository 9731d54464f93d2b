"""What kube-controller-manager and storage provisioners would do around the scheduler: one module per controller."""
