import io
import json
import tarfile

import pytest

from tallyworks.cli.local import archive
from tallyworks.cli.output import Problem


def backup(path, *more, format=archive.FORMAT):
    manifest = json.dumps({"format": format, "version": "9.0"}).encode()
    with tarfile.open(path, "w") as made:
        for name in (archive.MANIFEST, archive.SECRETS, archive.DUMP):
            entry = tarfile.TarInfo(name)
            entry.size = len(manifest)
            made.addfile(entry, io.BytesIO(manifest))
        for entry in more:
            made.addfile(entry)
    return path


def test_only_plain_files_in_their_places_are_unpacked(tmp_path):
    link = tarfile.TarInfo("data/mirrors/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    names = ("data/mirrors/link/inside", "data/mirrors/../../../out", f"{tmp_path}/out", "postgres/extra")
    archive.unpack(backup(tmp_path / "b.tar", link, *map(tarfile.TarInfo, names)), tmp_path / "home")
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"b.tar", "home/secrets.json", "home/database.dump", "home/data/mirrors/link/inside"}


def test_a_later_format_and_another_kind_of_file_are_refused(tmp_path):
    with pytest.raises(Problem, match=r"from Tallyworks 9\.0"):
        archive.unpack(backup(tmp_path / "b.tar", format=archive.FORMAT + 1), tmp_path)
    (tmp_path / "notes").write_text("Not an archive.")
    with pytest.raises(Problem, match="not a whole backup"):
        archive.unpack(tmp_path / "notes", tmp_path)
