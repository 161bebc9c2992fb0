import subprocess
import sys

import pytest

import boxcull as bc
from boxcull import errors, warming
from boxcull.saving import whole_file


@pytest.mark.parametrize(
    "program",
    [
        "import boxcull as bc; bc.nms, bc.compat, bc.heads.YoloV8(num_classes=1), bc.Detections([], [])",
        "import sys, boxcull.cli as c; c.app(['--help'], standalone_mode=False); assert 'numpy' not in sys.modules",
    ],
)
def test_numba_loads_only_when_a_kernel_runs(program):
    subprocess.run(
        [sys.executable, "-c", f"{program}; import sys; assert 'numba' not in sys.modules"],
        check=True,
        capture_output=True,
    )


def test_every_public_name_loads():
    assert [name for name in bc.__all__ if not getattr(bc, name).__doc__] == []
    with pytest.raises(AttributeError):
        bc.no_such_name  # noqa: B018


def test_warmup_readies_each_variant_and_reports_progress(monkeypatch):
    some = [(kernel, key) for kernel, key in warming.all_variants() if "are_plainly_valid" in kernel.name(key)]
    monkeypatch.setattr(warming, "all_variants", lambda: some)
    steps = []
    directory = bc.warmup(lambda *step: steps.append(step))
    assert steps == [(1, 2), (2, 2)]
    assert all(key in kernel and list(directory.glob(f"{kernel.name(key)}.*")) for kernel, key in some)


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
