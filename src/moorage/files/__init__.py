"""Manifests, dumps and configuration files to objects, and objects to a snapshot."""

from moorage.files.configuration import read_configuration

__all__ = ["read_configuration"]
