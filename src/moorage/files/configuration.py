"""A KubeSchedulerConfiguration from a file."""

from os import PathLike

from moorage.errors import InputError
from moorage.files.text import read_text
from moorage.files.yaml import load_documents
from moorage.framework.config import KubeSchedulerConfiguration, parse_configuration


def read_configuration(path: str | PathLike[str]) -> KubeSchedulerConfiguration:
    """Reads YAML or JSON. Raises InputError, naming the file."""
    text = read_text(path)
    try:
        documents = load_documents(text)
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise InputError("expected one KubeSchedulerConfiguration")
        return parse_configuration(documents[0])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
