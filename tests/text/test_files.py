import os
import stat

import pytest

from sknce._utils.files import compress_by_name, open_decompressed, write_atomically


def write(path, data, error=None):
    with write_atomically(str(path)) as file:
        file.write(data)
        if error:
            raise error


def test_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "file", b"new", KeyboardInterrupt)
    assert os.listdir(tmp_path) == ["file"]
    assert (tmp_path / "file").read_bytes() == b"old"


@pytest.mark.skipif(os.name == "nt", reason="needs links and permission bits")
def test_links_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write(link, b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_errors_name_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+model'"):
        write(tmp_path / "absent" / "model", b"")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(tmp_path, b"")


def test_a_file_that_cannot_be_replaced_stays_and_is_named(tmp_path, monkeypatch):
    def refuse(source, target):  # As Windows does while the target is open.
        raise PermissionError(13, "Access is denied", source, None, target)

    write(tmp_path / "model", b"old")
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match=r"Cannot replace .*model'.*has it open"):
        write(tmp_path / "model", b"new")
    assert os.listdir(tmp_path) == ["model"]
    assert (tmp_path / "model").read_bytes() == b"old"


@pytest.mark.parametrize("name", ["o.GZ", "o.txt.Gz", "o.BZ2", "o.Xz"])
def test_a_suffix_in_any_letter_case_compresses(tmp_path, name):
    with open(tmp_path / name, "wb") as file, compress_by_name(file, name) as packed:
        packed.write(bytes(1000))
    assert (tmp_path / name).stat().st_size < 200
    with open_decompressed(str(tmp_path / name)) as file:
        assert file.read() == bytes(1000)
