import pytest

import boxcull as bc
from boxcull import errors
from boxcull.saving import whole_file
from tests.engine import isolated


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "from tests.engine import workloads; [call() for call in workloads.every(5).values()]",
            {"numba", "llvmlite", "kernels", "toolchain"},
        ),
        ("import boxcull.cli as c; c.app(['--help'], standalone_mode=False)", {"numpy"}),
    ],
    ids=["no compiler for any call", "no NumPy for help"],
)
def test_a_program_imports_only_what_it_needs(program, unwanted):
    ended = isolated.python("-c", f"{program}; import sys; print(*sys.modules)")
    assert ended.returncode == 0, ended.stderr
    assert not unwanted & set(ended.stdout.splitlines()[-1].split())


def test_every_public_name_loads():
    assert [name for name in bc.__all__ if not getattr(bc, name).__doc__] == []
    with pytest.raises(AttributeError):
        bc.no_such_name  # noqa: B018


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(bc.MissingExtraError, match=r'pip install "\.\[dask\]"'):
        errors.import_extra("no_such_module", "dask")


def test_a_file_is_written_whole_or_not_at_all(tmp_path):
    target = tmp_path / "results.txt"
    target.write_text("old")

    def write(fail):
        with whole_file(target) as draft:
            draft.write_text("new")
            if fail:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(fail=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    write(fail=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]
