"""Installs conda-forge packages: `python -m tallyworks.cli.local.conda PREFIX DOWNLOADS SPEC...`."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, downloads: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(f"conda-forge: {error}")
