"""A fit as one netCDF file: ArviZ's groups, a group for each table of data, and everything else as JSON."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.files import atomic_write
from bayespca._utils.findings import Finding

FORMAT = 3

_DATA = "data"
_SEAL = b"bayespca sha256:"
_SEAL_LENGTH = len(_SEAL) + 32


def write(path: str | os.PathLike[str], groups: dict[str, xr.Dataset], record: dict[str, Any]) -> None:
    """`record` may hold dataclasses, which are stored by class and field name: renaming either changes the format."""
    arrays: dict[str, xr.Dataset] = {}

    def stored(kind: str, values: xr.DataArray) -> dict[str, Any]:
        group = f"/{_DATA}/array_{len(arrays) + 1}"
        arrays[group] = values.to_dataset(name="values")
        return {"class": kind, "group": group, "name": values.name}

    def encode(value: Any) -> Any:
        match value:
            case Finding():
                return {"class": "Finding", "text": str(value), "kind": value.kind, "severity": int(value.severity)}
            case xr.DataArray():
                return stored("DataArray", value)
            case pd.DataFrame():
                return stored("DataFrame", xr.DataArray(value))
            case np.ndarray():
                return stored("ndarray", xr.DataArray(value))
            case np.generic():
                return value.item()
            case tuple() | list():
                return [encode(item) for item in value]
            case dict():
                return {name: encode(item) for name, item in value.items()}
        if is_dataclass(value):
            saved = (field.name for field in fields(value) if field.metadata.get("saved", True))
            return {"class": type(value).__name__} | {name: encode(getattr(value, name)) for name in saved}
        return value

    root = groups["/"].assign_attrs(bayespca_format=FORMAT, bayespca=json.dumps(encode(record)))
    # Built in memory, because HDF5 crashes the interpreter if the disk fills while it writes.
    tree = xr.DataTree.from_dict(groups | arrays | {"/": root})
    checked = {
        node.path: {name: {"fletcher32": True} for name, values in node.data_vars.items() if _is_numbers(values)}
        for node in tree.subtree
    }
    content = tree.to_netcdf(engine="h5netcdf", encoding=checked)
    atomic_write(Path(path), content, _seal(content))


def _is_numbers(values: xr.DataArray) -> bool:
    return values.ndim > 0 and values.size > 0 and values.dtype.kind in "fiu"


def _seal(content: bytes | memoryview) -> bytes:
    """HDF5's own checksums cover numbers but not text. This covers all, until another program writes to the file."""
    return _SEAL + hashlib.sha256(content).digest()


def open_tree(path: str | os.PathLike[str]) -> tuple[xr.DataTree, int]:
    """The whole file in memory, and its format."""
    if (inside := Path(path).expanduser() / "posterior.nc").is_file():
        raise ValueError(f"{path} is the folder of a run. Its fit is {inside}.")
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be opened as a saved fit: {error.strerror}.") from error
    body, seal = content[:-_SEAL_LENGTH], content[-_SEAL_LENGTH:]
    if b"bayespca" in seal and seal != _seal(body):
        raise ValueError(f"{path} is damaged: its checksum does not match. Save the fit again.")
    try:
        # h5netcdf prints a traceback of its own for a file whose root it cannot read.
        with h5py.File(io.BytesIO(content)) as file:
            dict(file.attrs)
        dates = xr.coders.CFDatetimeCoder(time_unit="us")
        tree = xr.load_datatree(io.BytesIO(content), engine="h5netcdf", decode_times=dates)
    except Exception as error:
        # HDF5 has an exception for every kind of damage.
        raise ValueError(f"{path} cannot be opened as a saved fit: it is damaged, or no netCDF file.") from error
    version = tree.attrs.pop("bayespca_format", None)
    if version is None:
        raise ValueError(f"{path} was not written by Fit.save. For other netCDF files use arviz.from_netcdf.")
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, and this bayespca reads up to {FORMAT}. Upgrade bayespca.")
    return tree, int(version)


def take_record(tree: xr.DataTree, classes: Mapping[str, Callable[..., Any]], data: str = _DATA) -> dict[str, Any]:
    """Rebuild the record with a constructor for each class name, and remove it and its `data` group from the tree."""

    def array(group: str, name: str | None) -> xr.DataArray:
        values = tree[group].to_dataset()["values"]
        values.name = name
        return values

    constructors: dict[str, Callable[..., Any]] = {
        "Finding": Finding,
        "DataArray": array,
        "DataFrame": lambda **where: array(**where).to_pandas(),
        "ndarray": lambda **where: array(**where).values,
        **classes,
    }

    def decode(item: dict[str, Any]) -> Any:
        if "class" not in item:
            return item
        constructor = constructors[item.pop("class")]
        return constructor(**{name: tuple(value) if isinstance(value, list) else value for name, value in item.items()})

    record = json.loads(tree.attrs.pop("bayespca"), object_hook=decode)
    del tree[data]
    return record
