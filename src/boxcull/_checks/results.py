"""The types of results, for type checkers: NumPy arrays, or torch tensors where the first argument is one."""

from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

Reals: TypeAlias = NDArray[np.floating[Any]]  # float32, or float64 for wider input
Float32s: TypeAlias = NDArray[np.float32]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]


class TorchTensor(Protocol):
    """Enough to tell one, without importing torch."""

    def detach(self) -> Any: ...
    def requires_grad_(self) -> Any: ...


Tensor = TypeVar("Tensor", bound=TorchTensor)
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result", covariant=True)


class _GivesOne(Protocol[_Parameters, _Result]):
    @overload
    def __call__(self, first: Tensor, /, *others: Any, **options: Any) -> Tensor: ...
    @overload
    def __call__(self, *arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result: ...


class _GivesSeveral(Protocol[_Parameters, _Result]):
    @overload
    def __call__(self, first: Tensor, /, *others: Any, **options: Any) -> tuple[Tensor, ...]: ...
    @overload
    def __call__(self, *arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result: ...


def tensor_for_tensor(function: Callable[_Parameters, _Result]) -> _GivesOne[_Parameters, _Result]:
    """Adds the overload for torch to a function that returns an array. It changes nothing at run time."""
    return cast(Any, function)


def tensors_for_tensor(function: Callable[_Parameters, _Result]) -> _GivesSeveral[_Parameters, _Result]:
    """The same for one that returns a tuple of arrays."""
    return cast(Any, function)
