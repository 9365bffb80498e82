"""The lists that say which container images an archive or a folder holds, and of which layers.

`docker save` writes `manifest.json`, with the names of each image's config and layers. An OCI layout has `index.json`,
which leads by digest, perhaps through further indexes, to a manifest for each platform. Docker 25 and later write both.
skopeo's `dir:` has one such manifest or index as its `manifest.json`.
"""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from cudalint.formats.detect import HEAD_BYTES
from cudalint.formats.source import Source
from cudalint.formats.wrapping import wrapping_of
from cudalint.support import limits
from cudalint.support.errors import CudalintError, FormatError, InputError

JSON_BYTES = 16 * limits.MIB
MANIFESTS = 1000

_LONGEST_FOLDER = 1024
_HEX = r"[0-9a-f]{64}"
_BY_DIGEST = rf"blobs/sha\d+/[0-9a-f]+|(?:sha256:)?{_HEX}(?:/layer\.tar|\.tar(?:\.gz)?|(?:\.manifest)?\.json)?"
_PART = re.compile(rf"[^/]+\.json|(?:.*/)?(?:{_BY_DIGEST}|oci-layout|(?:manifest|index|config)\.json)")
_TOP = re.compile(rf"(.*/)?(?:oci-layout|manifest\.json|{_HEX}/layer\.tar)")
_DIGEST = re.compile(rf"(?:sha256:{_HEX}|sha512:{_HEX}{_HEX})")
_CONFIG_TYPES = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
_TAG_KEYS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")

type Parts = Mapping[str, Source]
"""The files of an archive or a folder, by their paths in it."""


class Layer(NamedTuple):
    part: str
    digest: str
    """That of the part's bytes, as `sha256:...`, or empty."""


class Image(NamedTuple):
    label: str
    """Tells it from the others in its archive. Empty if there are none."""
    layers: tuple[Layer, ...] = ()
    """From the lowest up."""
    library_paths: tuple[str, ...] = ()
    damage: str = ""


class Contents(NamedTuple):
    images: list[Image]
    left_out: list[str]
    """Platforms that an index lists, but that were not saved with it."""


class _Listed(NamedTuple):
    tag: str
    platform: str
    config: str
    layers: tuple[Layer, ...] = ()
    damage: str = ""


def may_be_part(name: str, size: int = 0) -> bool:
    return _PART.fullmatch(name) is not None and (size <= JSON_BYTES or not name.endswith(".json"))


def layer_parts(parts: Parts) -> set[str]:
    with suppress(FormatError):
        return {layer.part for image in _Reader(parts).listed() for layer in image.layers}
    return set()


def parts_in_folder(folder: str, depth: int = 2) -> dict[str, Source]:
    """Only what is found here is ever opened: no name from a manifest becomes a path."""
    parts: dict[str, Source] = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if depth and entry.is_dir():
                parts |= {f"{entry.name}/{name}": part for name, part in parts_in_folder(entry.path, depth - 1).items()}
            else:
                with suppress(InputError):  # Not a file. If it is needed, it is reported as missing.
                    parts[entry.name] = Source.open(entry.path, entry.name)
    return parts


def layouts_in(parts: Parts, links: Mapping[str, str]) -> dict[str, Parts]:
    """Each folder of an archive that holds images, as `name/` or "", with the parts below it."""
    # `docker save` stores a layer that occurs twice as a link.
    targets = {name: posixpath.normpath(posixpath.join(posixpath.dirname(name), to)) for name, to in links.items()}
    parts = {**{name: parts[target] for name, target in targets.items() if target in parts}, **parts}
    below: dict[str, dict[str, Source]] = {top[1] or "": {} for top in map(_TOP.fullmatch, parts) if top}
    for name, part in parts.items():
        for start in (0, *(slash.end() for slash in re.finditer("/", name[:_LONGEST_FOLDER]))):
            if name[:start] in below:
                below[name[:start]][name[start:]] = part
    return {top: inside for top, inside in below.items() if holds_images(inside)}


def holds_images(parts: Parts) -> bool:
    """True of a damaged image too, whose layers must not pass for unrelated archives."""
    if "oci-layout" in parts or any(re.fullmatch(rf"{_HEX}/layer\.tar", name) for name in parts):
        return True
    with suppress(CudalintError):
        manifest = _json(parts, "manifest.json")
        if isinstance(manifest, list):
            return bool(manifest) and isinstance(manifest[0], dict) and {"Config", "Layers"} <= manifest[0].keys()
        return (
            isinstance(manifest, dict) and "schemaVersion" in manifest and bool({"layers", "manifests"} & {*manifest})
        )
    return "manifest.json" in parts and any(re.fullmatch(rf"{_HEX}\.json|sha256:{_HEX}", name) for name in parts)


def read(parts: Parts) -> Contents:
    reader = _Reader(parts)
    listed = reader.listed()
    if not listed:
        raise FormatError("its index lists no container image")
    # The first list wins: Docker 25.0 has the layers in the wrong order in its OCI manifest.
    by_config: dict[str, _Listed] = {}
    for one in listed:
        by_config.setdefault(one.config, one)
    images = [_configured(one, parts) for one in by_config.values()]
    labels = _labels([one for one, _ in images])
    labelled = [image._replace(label=label) for (_, image), label in zip(images, labels, strict=True)]
    return Contents(labelled, reader.left_out)


class _Reader:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._seen: set[str] = set()
        self.left_out: list[str] = []

    def listed(self) -> list[_Listed]:
        listed: list[_Listed] = []
        is_layout = "oci-layout" in self._parts
        if "manifest.json" in self._parts or not is_layout:
            manifest = _json(self._parts, "manifest.json")
            if isinstance(manifest, list):
                listed += [_saved(entry) for entry in _limited(manifest)]
            else:
                listed += self._follow(manifest, "", "")
        if is_layout and ("index.json" in self._parts or not listed):
            listed += self._follow(_json(self._parts, "index.json"), "", "")
        return listed

    def _follow(self, document: Any, tag: str, platform: str) -> Iterator[_Listed]:
        """The images of a manifest or an index."""
        pending = [(document, tag, platform)]
        while pending:
            document, tag, platform = pending.pop(0)
            if "manifests" not in _typed(document, dict):
                yield from self._image(document, tag, platform)
                continue
            entries = [entry for entry in _limited(_field(document, "manifests", list)) if not _is_attestation(entry)]
            saved = [entry for entry in entries if self._was_saved(entry)]
            for entry in entries:
                if saved and entry not in saved and (absent := _platform(_field(entry, "platform", dict))):
                    self.left_out.append(absent)
                elif (part := self._blob(entry).part) not in self._seen:
                    self._seen.add(part)
                    _limited([*self._seen])
                    annotations = _field(entry, "annotations", dict)
                    own_tag = tag or next(filter(None, (_field(annotations, key, str) for key in _TAG_KEYS)), "")
                    own_platform = _platform(_field(entry, "platform", dict)) or platform
                    try:
                        pending.append((_json(self._parts, part), own_tag, own_platform))
                    except FormatError as error:
                        yield _Listed(own_tag, own_platform, part, damage=str(error))

    def _image(self, manifest: Any, tag: str, platform: str) -> Iterator[_Listed]:
        if "fsLayers" in manifest:
            raise FormatError("a manifest of Docker's schema 1, which cudalint cannot read; pull and save it again")
        config = _field(manifest, "config", dict)
        part = self._blob(config).part
        layers = _field(manifest, "layers", list)
        # Registries also hold signatures, charts and the like, in the shape of images.
        is_image = _field(config, "mediaType", str) in ("", *_CONFIG_TYPES)
        if is_image and all("json" not in _field(layer, "mediaType", str) for layer in layers):
            yield _Listed(tag, platform, part, tuple(map(self._blob, layers)))

    def _was_saved(self, entry: Any) -> bool:
        """containerd keeps the manifest of every platform, but only what was pulled of the rest."""
        part = self._blob(entry).part
        with suppress(FormatError):
            manifest = _json(self._parts, part)
            blobs = [manifest["config"], *_field(manifest, "layers", list)] if _field(manifest, "config", dict) else []
            present = [self._blob(blob).part in self._parts for blob in blobs]
            return not present or present[0] or all(present[1:])
        return part in self._parts

    def _blob(self, descriptor: Any) -> Layer:
        digest = _field(descriptor, "digest", str)
        if not _DIGEST.fullmatch(digest):
            raise FormatError(f"a manifest has {digest[:80]!r} for a digest")
        algorithm, _, value = digest.partition(":")
        names = (f"blobs/{algorithm}/{value}", value, f"{value}.manifest.json")
        return Layer(next((name for name in names if name in self._parts), names[0]), digest)


def _saved(entry: Any) -> _Listed:
    tag = next(iter(_field(entry, "RepoTags", list)), "")
    names = [posixpath.normpath(_typed(name, str)) for name in _field(entry, "Layers", list)]
    # A blob is named by its digest. Other layers get theirs from the config.
    layers = [Layer(name, name[6:].replace("/", ":") if name.startswith("blobs/") else "") for name in names]
    layers = [layer if _DIGEST.fullmatch(layer.digest) else Layer(layer.part, "") for layer in layers]
    return _Listed(_typed(tag, str), "", posixpath.normpath(_field(entry, "Config", str)), tuple(layers))


def _configured(listed: _Listed, parts: Parts) -> tuple[_Listed, Image]:
    try:
        if listed.damage:
            raise FormatError(listed.damage)
        config = _json(parts, listed.config)
        listed = listed._replace(platform=listed.platform or _platform(config))
        digests = _field(_field(config, "rootfs", dict), "diff_ids", list)
        if digests and len(digests) != len(listed.layers):
            raise FormatError(f"its manifest has {len(listed.layers)} layers, and its config {len(digests)}")
        layers = list(listed.layers)
        for number, layer in enumerate(layers):
            if layer.part not in parts:
                raise FormatError(f"layer {number + 1} of {len(layers)} ({layer.part}) is missing")
            # The config's digests are those of the layers when not compressed.
            is_plain = wrapping_of(parts[layer.part].peek(0, HEAD_BYTES)) in ("tar", None)
            if not layer.digest and is_plain and digests and _DIGEST.fullmatch(str(digests[number])):
                layers[number] = Layer(layer.part, digests[number])
        return listed, Image("", tuple(layers), _library_paths(_field(config, "config", dict)))
    except FormatError as error:
        return listed, Image("", damage=str(error))


def _library_paths(settings: Any) -> tuple[str, ...]:
    """A relative entry, and so an empty one, counts from the folder in which the container starts."""
    variables = dict(_typed(line, str).partition("=")[::2] for line in _field(settings, "Env", list))
    value = variables.get("LD_LIBRARY_PATH")
    start = posixpath.join("/", _field(settings, "WorkingDir", str))
    entries = re.split("[:;]", value) if value else []
    return tuple(dict.fromkeys(one if one.startswith(("/", "$")) else posixpath.join(start, one) for one in entries))


def _labels(images: list[_Listed]) -> list[str]:
    tags = Counter(image.tag for image in images)
    labels = []
    for image in images:
        words = (image.tag if len(tags) > 1 else "", image.platform if tags[image.tag] > 1 else "")
        labels.append("@".join(filter(None, words)))
    if len(images) == 1:
        return labels
    # Last of all, the start of its id, as `docker images` shows it.
    ids = (re.split("[/:]", image.config)[-1][:12] for image in images)
    return [label if label and labels.count(label) == 1 else own for label, own in zip(labels, ids, strict=True)]


def _platform(fields: Any) -> str:
    return "/".join(filter(None, (_field(fields, key, str) for key in ("os", "architecture", "variant"))))


def _is_attestation(entry: Any) -> bool:
    kind = _field(_field(entry, "annotations", dict), "vnd.docker.reference.type", str)
    return kind == "attestation-manifest" or _platform(_field(entry, "platform", dict)) == "unknown/unknown"


def _json(parts: Parts, name: str) -> Any:
    if name not in parts:
        raise FormatError(f"{name} is missing")
    if parts[name].size > JSON_BYTES:
        raise FormatError(f"{name} is over the limit of {JSON_BYTES} bytes")
    try:
        return json.loads(parts[name].whole())
    except (ValueError, RecursionError, InputError) as error:
        raise FormatError(f"{name} is not valid JSON ({error})") from error


def _field(fields: Any, key: str, kind: type) -> Any:
    """Go, in which these files are written, writes null for what is empty."""
    value = _typed(fields, dict).get(key)
    return kind() if value is None else _typed(value, kind)


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise FormatError(f"a manifest or config has {str(value)[:40]!r} where a {kind.__name__} belongs")
    return value


def _limited(manifests: list[Any]) -> list[Any]:
    if len(manifests) > MANIFESTS:
        raise FormatError(f"more than {MANIFESTS} manifests")
    return manifests
