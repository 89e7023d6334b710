"""What pip calls to build the wheel, which is the Python package with a whole install inside it."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r'OM_VERSION "(.*)"', (ROOT / "core/base/version.h").read_text())[0]
NAME = f"opmatch-{VERSION}"
TAG = "py3-none-manylinux_2_28_x86_64"  # the sysroot of environment.yml
METADATA = (
    f"""Metadata-Version: 2.1
Name: opmatch
Version: {VERSION}
Summary: Tests and benchmarks deep-learning kernels, with no tolerance to guess
Requires-Python: >=3.8
Description-Content-Type: text/markdown

""".encode()
    + (ROOT / "README.md").read_bytes()
)


def after_setup(command: str) -> str:
    script = f"source tools/setup.sh && {command}"
    return subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).strip()


def install(prefix: Path) -> None:
    """pip deletes its clone of a URL, and Bazel's tree and server for it would stay for ever."""
    was_built = (ROOT / "bazel-bin").exists()
    try:
        subprocess.run([ROOT / "tools/install", prefix], check=True)
    finally:
        if not was_built:
            after_setup("bazel clean --expunge")


def credit(libraries: Path, licences: Path) -> None:
    """Names the package and the licence of each library that the install has taken in."""
    carried = {f"lib/{it.name}" for it in libraries.iterdir()}
    licences.mkdir(parents=True)
    lines = []
    for record in sorted(Path(after_setup('echo "$toolchain"'), "conda-meta").glob("*.json")):
        package = json.loads(record.read_bytes())
        if own := sorted(Path(it).name for it in carried.intersection(package["files"])):
            lines.append(
                f"{', '.join(own)}: {package['name']} {package['version']}, {package['license']}\n"
            )
            texts = Path(package["extracted_package_dir"], "info/licenses")
            if texts.is_dir():
                shutil.copytree(texts, licences / package["name"])
    (licences / "libraries.txt").write_text(
        "These libraries are conda-forge's builds.\n\n" + "".join(lines)
    )


def rename_runtimes(prefix: Path) -> None:
    """To manylinux these names mean the system's copies, which may be older than ours."""
    patchelf = after_setup('echo "$toolchain/bin/patchelf"')
    libraries = prefix / "lib/opmatch/libs"
    for old in "libstdc++.so.6", "libgcc_s.so.1":
        new = old.replace(".so", "-opmatch.so")
        subprocess.run(
            [patchelf, "--set-soname", new, (libraries / old).rename(libraries / new)], check=True
        )
        for file in prefix.rglob("*"):
            if file.is_file() and file.read_bytes().startswith(b"\x7fELF"):
                subprocess.run([patchelf, "--replace-needed", old, new, file], check=True)


def pack(tree: Path, wheel: Path) -> None:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    files = (it for it in tree.rglob("*") if it.is_file())
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in sorted(files, key=lambda it: (".dist-info" in str(it), it)):
            name, data = str(file.relative_to(tree)), file.read_bytes()
            entry = zipfile.ZipInfo(name)
            entry.external_attr = file.stat().st_mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(data)])
        rows.writerow([f"{NAME}.dist-info/RECORD", "", ""])
        archive.writestr(f"{NAME}.dist-info/RECORD", record.getvalue())


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as tree:
        prefix, about = Path(tree, "opmatch/prefix"), Path(tree, f"{NAME}.dist-info")
        install(prefix)
        # The copy within the prefix is for workers, which may run in another environment.
        shutil.copytree(prefix / "lib/opmatch/python/opmatch", prefix.parent, dirs_exist_ok=True)
        credit(prefix / "lib/opmatch/libs", about / "licenses")
        rename_runtimes(prefix)
        (about / "METADATA").write_bytes(METADATA)
        (about / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: opmatch\nRoot-Is-Purelib: false\nTag: {TAG}\n"
        )
        (about / "entry_points.txt").write_text("[console_scripts]\nopmatch = opmatch.home:main\n")
        pack(Path(tree), Path(wheel_directory, f"{NAME}-{TAG}.whl"))
    return f"{NAME}-{TAG}.whl"


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    with tarfile.open(Path(sdist_directory, f"{NAME}.tar.gz"), "w:gz") as archive:
        for name in listed.rstrip("\0").split("\0"):
            archive.add(ROOT / name, f"{NAME}/{name}")
        about = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        about.size = len(METADATA)
        archive.addfile(about, io.BytesIO(METADATA))
    return f"{NAME}.tar.gz"
