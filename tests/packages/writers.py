"""Builds packages the way their real tools lay them out."""

import io
import json
import tarfile
import zipfile

import zstandard


def metadata(name, requires=()):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0"]
    return "\n".join([*lines, *(f"Requires-Dist: {line}" for line in requires), "", "Text"]).encode()


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return str(path)


def distribution(name, members, requires=()):
    info = f"{name.replace('-', '_')}-1.0.dist-info"
    record = "".join(f"{member},,\n" for member in members).encode()
    return {**members, f"{info}/METADATA": metadata(name, requires), f"{info}/RECORD": record}


def write_wheel(folder, name, members, requires=(), tag="cp311-cp311-linux_x86_64"):
    path = folder / f"{name.replace('-', '_')}-1.0-{tag}.whl"
    return write_zip(path, distribution(name, members, requires))


def write_tree(folder, members):
    for name, data in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return str(folder)


def tar_bytes(members, compression=""):
    """A member whose value is a string is a symbolic link to it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:" + compression.replace("zst", "")) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname = tarfile.SYMTYPE, data
                archive.addfile(info)
            else:
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return zstandard.compress(buffer.getvalue()) if compression == "zst" else buffer.getvalue()


def write_conda(folder, name, members, depends=(), suffix=".conda"):
    index = {"name": name, "version": "1.0", "build": "0", "depends": list(depends)}
    info = {"info/index.json": json.dumps(index).encode()}
    path = folder / f"{name}-1.0-0{suffix}"
    if suffix == ".tar.bz2":
        path.write_bytes(tar_bytes(info | members, "bz2"))
        return str(path)
    parts = {
        "metadata.json": b'{"conda_pkg_format_version": 2}',
        f"pkg-{name}-1.0-0.tar.zst": tar_bytes(members, "zst"),
        f"info-{name}-1.0-0.tar.zst": tar_bytes(info, "zst"),
    }
    return write_zip(path, parts, zipfile.ZIP_STORED)
