import os
import stat

import pytest

from sknce._utils.files import write_atomically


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
