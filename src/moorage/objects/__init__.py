"""Kubernetes objects as immutable structs that hold only the fields Moorage reads, and the arithmetic on them."""
