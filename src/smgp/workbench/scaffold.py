"""Writing a kernel, its reference and its launch description to the user's folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from smgp.hal.atomic import replacing
from smgp.workbench.description import FILE_NAME, TEMPLATES, read_text, template

Files = dict[str, str]  # the text of each, by name


def template_files(operator: str) -> Files:
    description = template(operator)
    names = description.source, description.reference, FILE_NAME
    return {name: read_text(description.path.with_name(name)) for name in names}


def triton_files(operator: str) -> Files:
    return with_another_kernel(
        operator, read_text(template(operator).path.with_name("kernel.py")), settings(operator, "triton")
    )


def settings(operator: str, name: str) -> dict[str, Any]:
    """One of a template's other TOML files. A fused operation has those of its first part."""
    return dict(tomlkit.parse(read_text(TEMPLATES / operator.removesuffix("_relu") / f"{name}.toml")))


def with_another_kernel(operator: str, source: str, launch: Mapping[str, Any]) -> Files:
    """The template's problem, for a kernel that has these keys in launch.toml. Its sizes may be added to."""
    description, files = template(operator), template_files(operator)
    document = tomlkit.parse(files[FILE_NAME])
    for key in ("block", "restrictions", "tune"):
        if not launch.get(key):
            document.pop(key, None)
    for key, value in launch.items():
        if key == "sizes":
            document["sizes"].update(value)
        elif value:
            document[key] = value
    name = str(launch.get("source", description.source))
    return {name: source, description.reference: files[description.reference], FILE_NAME: tomlkit.dumps(document)}


def _check_free(folder: Path, names: list[str]) -> None:
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise ValueError(f"{folder} has {', '.join(taken)} already, and nothing is overwritten; choose another --out")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out {folder} is a file; it must name a folder")


def write_files(files: Files, folder: Path) -> list[Path]:
    """If any of them exists, nothing is written."""
    _check_free(folder, list(files))
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with replacing(folder / name) as stream:
            stream.write(text.encode())
    return [folder / name for name in files]
