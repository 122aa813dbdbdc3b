"""Results on disk, as netCDF-4."""

import os
from pathlib import Path

import xarray as xr

from jbandit._files import whole_or_absent
from jbandit.studies.folder import saved_runs

FORMAT_VERSION = 1
_VERSION_KEY = "jbandit_format"


def save(ds: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write results to a file. One already at `path` is replaced only once the new one is whole."""
    if not isinstance(ds, xr.Dataset):
        raise ValueError(f"ds must be a Dataset, but is {type(ds).__name__}")
    stamped = ds.drop_encoding().assign_attrs({_VERSION_KEY: FORMAT_VERSION})
    # HDF5 does not recover from a full disk, so it writes to memory and Python writes the file.
    with whole_or_absent(path) as file:
        file.write(stamped.to_netcdf(engine="h5netcdf"))


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read results that `save` wrote, or the finished runs in a study's folder, into memory."""
    if Path(path).expanduser().is_dir():
        return saved_runs(Path(path).expanduser())
    with Path(path).expanduser().open("rb") as file:
        try:
            ds = xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError) as error:
            raise ValueError(f"{path} is damaged, or is not a netCDF-4 file") from error
    version = ds.attrs.pop(_VERSION_KEY, None)
    if version is None:
        raise ValueError(f"{path} was not written by jbandit.save")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade jbandit to read it")
    return ds
