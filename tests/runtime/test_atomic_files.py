"""Files are written whole or not at all."""

import signal
import subprocess
import sys
import textwrap

import pytest

from dualsvm._runtime import files

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, permissions and /dev")


def python(source, **options):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(source)], **options)


def write(path, text):
    with files.atomic_path(path) as draft:
        draft.write_text(text)


@on_linux
def test_a_killed_writer_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    killed = python(
        f"""
        import os
        from dualsvm._runtime.files import atomic_path
        with atomic_path({str(path)!r}) as draft:
            draft.write_text("half")
            os.kill(os.getpid(), 9)
        """
    )
    assert killed.returncode == -signal.SIGKILL
    assert path.read_text() == "old"


def test_an_interrupted_writer_leaves_only_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@on_linux
def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    write(tmp_path / "atomic", "")
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode


@on_linux
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path, mode):
    path = tmp_path / "model"
    path.write_text("old")
    path.chmod(mode)
    link = tmp_path / "link"
    link.symlink_to(path)
    with files.atomic_path(link) as draft:
        draft.write_text("new")
        assert draft.stat().st_mode & 0o077 == 0  # Others cannot read it on the way.
    assert link.is_symlink()
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == mode


def test_an_error_names_the_destination(tmp_path):
    path = tmp_path / "no folder" / "model"
    with pytest.raises(FileNotFoundError) as caught:
        write(path, "")
    assert caught.value.filename == str(path)


@on_linux
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "log"])
def test_a_file_that_the_shell_opened_keeps_all_its_lines(tmp_path, name):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as stream:
        source = f"""
            from dualsvm._runtime.text_files import write_text
            print("before")
            with write_text({name!r}) as stream:
                stream.write("rows\\n")
            print("Accuracy")
            """
        python(source, stdout=stream, cwd=tmp_path, check=True)
    assert log.read_text().split() == ["earlier", "before", "rows", "Accuracy"]
