"""From the paths that a user gives to the files that they stand for: in folders, archives, bundles, kustomizations."""

import io
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from moorage.errors import InputError
from moorage.files import kustomize
from moorage.files.layouts import Root, find_roots
from moorage.files.signatures import head_of, is_packed
from moorage.files.text import STDIN, display_name, opened, read_all

SUFFIXES = (".yaml", ".yml", ".json")


class File(msgspec.Struct, frozen=True):
    name: str
    content: Callable[[], bytes | bytearray]
    """Raises InputError, naming the file."""
    in_folder: bool = False
    path: str | Path | None = None
    """Of a file on disk, which need not be read all at once."""


class Bundle(msgspec.Struct, frozen=True):
    name: str
    roots: list[Root]
    files: dict[str, File]
    """By path, in order."""


def expand(path: str) -> list[File | Bundle]:
    """In the order in which they are applied."""
    if path not in (STDIN, "") and Path(path).is_dir():
        return _folder(path)
    if Path(path).name in kustomize.FILE_NAMES and Path(path).is_file():
        return [rendered(Path(path).parent)]
    name = display_name(path)
    with opened(path) as stream:
        if path != STDIN and Path(path).is_file() and not is_packed(head_of(stream)):
            return [File(name, partial(_content, path), path=path)]
        content = _unpacked(stream, lambda member: _is_manifest(_plain(member)))
    if isinstance(content, dict):
        return _archive(name, {_plain(member): data for member, data in content.items()})
    return [File(name, [content].pop)]  # handed over, so that it is freed once it is text


def rendered(folder: Path) -> File:
    return File(str(folder), partial(kustomize.render, folder))


def _folder(name: str) -> list[File | Bundle]:
    folder = Path(name)
    if kustomize.is_kustomization(folder):
        return [rendered(folder)]
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    files = {
        relative: File(str(path), partial(_content, path), in_folder=True, path=path)
        for relative, path in paths.items()
        if (_is_manifest(relative) or _is_kustomization(relative)) and path.is_file()
    }
    bundles, files = _bundles_apart(name, files)
    folders = [paths[relative].parent for relative in files if _is_kustomization(relative)]
    prefixes = tuple(f"{each.relative_to(folder).as_posix()}/" for each in folders)
    files = {relative: file for relative, file in files.items() if not relative.startswith(prefixes)}
    files |= {each.relative_to(folder).as_posix(): rendered(each) for each in kustomize.outermost(folders)}
    return [*bundles, *_in_order(files).values()]


def _archive(name: str, members: Mapping[str, bytes]) -> list[File | Bundle]:
    files = {
        path: File(f"{name}/{path}", partial(bytes, data), in_folder=True)
        for path, data in members.items()
        if _is_manifest(path) or _is_kustomization(path)
    }
    bundles, files = _bundles_apart(name, files)
    if any(map(_is_kustomization, files)):
        raise InputError(f"{name}: the archive holds a kustomization; unpack it, and give its folder to -k")
    return [*bundles, *files.values()]


def _bundles_apart(name: str, files: dict[str, File]) -> tuple[list[Bundle], dict[str, File]]:
    """The bundle among the files, if there is one, and the files outside it."""
    if not files:
        raise InputError(f"{name}: it holds no {', '.join(SUFFIXES)} file")
    files = _in_order(files)
    roots = find_roots(list(files))
    prefixes = tuple(root.prefix for root in roots)
    inside = {path: file for path, file in files.items() if path.startswith(prefixes)}
    outside = {path: file for path, file in files.items() if path not in inside}
    for chart in _charts(outside):
        raise InputError(f"{chart.name}: a Helm chart must be rendered first: `helm template CHART | moorage ... -f -`")
    return [Bundle(name, roots, inside)] if roots else [], outside


def _charts(files: Mapping[str, File]) -> Iterator[File]:
    for path, file in files.items():
        templates = path.removesuffix("Chart.yaml") + "templates/"
        if PurePosixPath(path).name == "Chart.yaml" and any(other.startswith(templates) for other in files):
            yield file


def _content(path: str | Path) -> bytes | bytearray:
    with opened(path) as stream:
        if isinstance(content := _unpacked(stream, lambda member: False), dict):
            raise InputError("an archive within a folder is not read; give it to -f")
        return content


def _unpacked(stream: IO[bytes], wanted: Callable[[str], bool]) -> bytes | bytearray | dict[str, bytes]:
    size = stream.seek(0, io.SEEK_END)
    if not is_packed(head_of(stream)):
        return read_all(stream, size)
    from moorage.files.archives import unpack  # its libraries are slow to import

    return unpack(stream, wanted)


def _in_order(files: dict[str, File]) -> dict[str, File]:
    return {path: files[path] for path in sorted(files, key=lambda path: path.split("/"))}


def _plain(member: str) -> str:
    """Windows' archivers write backslashes."""
    return "/".join(part for part in member.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _is_manifest(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(SUFFIXES) and "/." not in f"/{path}"


def _is_kustomization(path: str) -> bool:
    return path.rpartition("/")[2] in kustomize.FILE_NAMES and "/." not in f"/{path}"
