"""`boxcull warmup`."""

from boxcull.cli import output
from boxcull.errors import InputError


def warmup() -> None:
    """Compile every kernel into the disk cache, as a step of a container build, so that no first call waits."""
    from rich.console import Console
    from rich.progress import Progress

    import boxcull as bc

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Kernels")
        directory = bc.warmup(lambda done, total: bar.update(task, completed=done, total=total))
    if directory is None:
        raise InputError("no cache directory could be written: set NUMBA_CACHE_DIR to one that can")
    print(f"All kernels for this processor are in {output.printable(str(directory))}")
