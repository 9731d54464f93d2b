"""The built-in plugins, one module each under kube-scheduler's name for it. `defaults` puts them in order."""
