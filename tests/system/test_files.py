"""Temporary files and scratch folders, among processes that live and die."""

import errno
import os
import sys
import tempfile
import threading

import pytest
from networks import start_python

from kerceptron._system import files
from kerceptron._system.files import replacing, scratch_folder

# It loads the module alone, which takes no time.
HOLDER = f"""
import runpy, time
files = runpy.run_path({files.__file__!r})
with files["replacing"]("model") as file, files["scratch_folder"]() as folder:
    (folder / "rows").write_text("1,2")
    print(flush=True)
    time.sleep(600)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def write(path, content=b"whole"):
    with replacing(path) as file:
        file.write(content)


def test_what_a_killed_process_left_is_removed_and_what_a_live_one_holds_is_not(folder):
    with start_python("-c", HOLDER, cwd=folder, TMPDIR=str(folder)) as holder:
        try:
            holder.stdout.readline()
            held = set(folder.rglob("*"))
            assert len(held) == 4
            write(folder / "other")
            with scratch_folder():
                pass
            assert set(folder.rglob("*")) == held | {folder / "other"}
        finally:
            holder.kill()
    write(folder / "other")
    assert list(folder.iterdir()) == [folder / "other"]


def test_a_users_files_are_never_swept(folder):
    kept = {folder / name for name in [".model.tmp", ".kerceptron-notes.tmp", "kerceptron-0"]}
    for path in kept:
        path.touch()
    with scratch_folder() as scratch:
        assert scratch.stat().st_mode & 0o777 == 0o700
    assert set(folder.iterdir()) == kept


def test_writers_that_sweep_at_once_lose_nothing(folder):
    done = []

    def keep_writing(name):
        for _ in range(40):
            write(folder / name)
        done.append(name)

    threads = [threading.Thread(target=keep_writing, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(done) == sorted(os.listdir(folder)) == list("abcd")


def test_a_file_that_is_swept_before_its_lock_is_made_again(folder, monkeypatch):
    flock = files.fcntl.flock

    def late_flock(file, operation):
        monkeypatch.setattr(files.fcntl, "flock", flock)
        files._sweep(folder)
        assert os.listdir(folder) == []
        flock(file, operation)

    monkeypatch.setattr(files.fcntl, "flock", late_flock)
    write(folder / "model")
    assert (folder / "model").read_bytes() == b"whole"


@pytest.mark.parametrize("refusals", [3, 10**9])
def test_as_on_windows_it_waits_a_while_for_a_reader_to_close_the_target(
    refusals, folder, monkeypatch
):
    write(folder / "model", b"earlier")
    replace, attempts = os.replace, []

    def refusing(source, target):
        attempts.append(target)
        if len(attempts) <= refusals:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(files, "_IS_WINDOWS", True)
    monkeypatch.setattr(files, "_PATIENCE_SECONDS", 5.0 if refusals == 3 else 0.05)
    if refusals == 3:
        write(folder / "model")
    else:
        with pytest.raises(PermissionError, match="model"):
            write(folder / "model")
    assert (folder / "model").read_bytes() == (b"whole" if refusals == 3 else b"earlier")
    assert os.listdir(folder) == ["model"]


@pytest.mark.parametrize("is_supported", [True, False])
def test_as_on_macos_it_asks_the_drive_to_flush_if_it_can(is_supported, folder, monkeypatch):
    calls = []

    def control(descriptor, request):
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        calls.append(request)

    monkeypatch.setattr(files.fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(files.fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
    monkeypatch.setattr(sys, "platform", "darwin")
    write(folder / "model")
    assert calls == ["full" if is_supported else "plain"] * 2  # the file, then its folder


def rights(file):
    status = os.stat(file)
    return status.st_mode & 0o777, status.st_uid, status.st_gid


@pytest.mark.parametrize(
    ("old", "private", "new"),
    [(0o600, False, 0o600), (0o664, False, 0o664), (0o666, True, 0o600), (None, True, 0o600)],
)
def test_a_file_has_its_rights_before_its_first_byte(old, private, new, folder):
    path, owner = folder / "model", (os.getuid(), os.getgid())
    if old:
        owner = (4321, 8765) if os.geteuid() == 0 else owner
        write(path)
        os.chown(path, *owner)
        path.chmod(old)
    with replacing(path, private=private) as file:
        assert rights(file.fileno()) == (new, *owner)
    assert rights(path) == (new, *owner)


def test_a_new_file_has_the_usual_mode(folder):
    (folder / "usual").touch()
    write(folder / "model")
    assert rights(folder / "model") == rights(folder / "usual")


@pytest.mark.parametrize("refused", [["chown"], ["chmod"], ["chown", "chmod"]])
def test_where_rights_cannot_be_copied_the_file_is_written_and_no_one_gains(
    refused, folder, monkeypatch
):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    write(path := folder / "model", b"earlier")
    group = 8765 if os.geteuid() == 0 else os.getgid()
    os.chown(path, -1, group)
    path.chmod(0o640)
    for name in refused:
        monkeypatch.setattr(os, name, refuse)
    write(path)
    assert path.read_bytes() == b"whole"
    assert rights(path)[0] == 0o600 or rights(path)[::2] == (0o640, group)


def test_a_pipe_is_refused_and_stays_even_behind_a_link(folder):
    os.mkfifo(folder / "pipe")
    (folder / "link").symlink_to("pipe")
    for name in ("pipe", "link"):
        with pytest.raises(OSError, match=f"ordinary file.*{name}"):
            write(folder / name)
    assert (folder / "pipe").is_fifo()


def test_an_error_of_other_work_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError) as caught, replacing(tmp_path / "out") as file:
        file.write((tmp_path / "absent").read_bytes())
    assert caught.value.filename.endswith("absent")
    assert not list(tmp_path.iterdir())
