"""An array whose arithmetic writes ONNX nodes, so that code for NumPy also writes its own graph."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ddpm_core.arrays import Array
from ddpm_core.errors import DdpmError
from ddpm_inference.model.builder import Graph, element_type

_OPERATORS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.rint: "Round",
    np.abs: "Abs",
    np.greater: "Greater",
    np.equal: "Equal",
}


def _refuse(what: str) -> NoReturn:
    raise DdpmError(f"this model's sampler uses {what}, which cannot be written as a graph")


def _examples(values: Sequence[Any]) -> list[Any]:
    return [each.example if isinstance(each, Symbol) else each for each in values]


@dataclass(eq=False)
class Symbol(NDArrayOperatorsMixin):
    """A value in a graph. Whole numbers are held as floats, which every runtime can work with."""

    graph: Graph
    name: str
    example: Array
    """What NumPy would hold for one picture. It gives each result its shape."""
    floats: type = np.float32

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    @property
    def ndim(self) -> int:
        return self.example.ndim

    def __len__(self) -> int:
        return len(self.example)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("the values of an array")

    def __bool__(self) -> NoReturn:
        _refuse("a choice that depends on the pictures")

    def node(self, op: str, example: Array, *inputs: Any, **attributes: Any) -> "Symbol":
        """A node's result. Symbols and whole numbers in lists are its inputs as they are."""
        names = (each.name if isinstance(each, Symbol) else each for each in inputs)
        return replace(self, name=self.graph(op, *names, **attributes), example=example)

    def cast(self, floats: type) -> "Symbol":
        cast = self.node("Cast", self.example, self, to=element_type(floats))
        return replace(cast, floats=floats)

    def _operand(self, value: Any) -> "Symbol":
        if isinstance(value, Symbol):
            return value
        name = self.graph.constant(np.asarray(value, float), floats=self.floats)
        return replace(self, name=name, example=np.asarray(value))

    def _apply(
        self, op: str, function: Callable[..., Any], *operands: Any, **more: Any
    ) -> "Symbol":
        return self.node(op, function(*_examples(operands)), *map(self._operand, operands), **more)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """`out` is ignored: Python binds the result of += to the name itself."""
        if ufunc is np.isfinite:
            return np.True_  # a graph cannot raise an error
        if ufunc not in _OPERATORS or method != "__call__":
            _refuse(ufunc.__name__)
        return self._apply(_OPERATORS[ufunc], ufunc, *operands)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if not (rule := getattr(self, f"_{function.__name__}", None)):
            _refuse(function.__name__)
        return rule(*arguments, **options)

    def __getitem__(self, key: Any) -> "Symbol":
        if isinstance(key, Symbol):
            indices = key.cast(np.int64)
            return self.node("Gather", self.example[key.example], self, indices)
        key = key if isinstance(key, tuple) else (key,)
        if key[0] is ...:
            key = (slice(None),) * (self.ndim + 1 - len(key)) + key[1:]
        result, axis = self, 0
        for each in key:
            example = result.example[(slice(None),) * axis + (each,)]
            if each is None:
                result = result.node("Unsqueeze", example, result, [axis])
            elif isinstance(each, int):
                result = result.node("Gather", example, result, each, axis=axis)
            elif each != slice(None):
                start, stop = each.start or 0, sys.maxsize if each.stop is None else each.stop
                bounds = [start], [stop], [axis], [each.step or 1]
                result = result.node("Slice", example, result, *bounds)
            axis += not isinstance(each, int)
        return result

    def new_tensor(self, values: Array) -> Array:
        """As PyTorch has it, for `mix`."""
        return values

    def astype(self, dtype: Any) -> "Symbol":
        """Codecs round before they ask for whole numbers, so only truth values change."""
        numbers = self.cast(self.floats) if self.example.dtype == bool else self
        return replace(numbers, example=np.zeros(self.shape, dtype))

    def transpose(self, *axes: int) -> "Symbol":
        return self.node("Transpose", self.example.transpose(axes), self, perm=axes)

    def clip(self, low: float, high: float) -> "Symbol":
        return self._apply("Clip", np.clip, self, low, high)

    def sum(self, axis: int) -> "Symbol":
        return self.node("ReduceSum", self.example.sum(axis), self, [axis], keepdims=0)

    def mean(self, axis: int, keepdims: bool) -> "Symbol":
        example = self.example.mean(axis, keepdims=True) if keepdims else self.example.mean(axis)
        return self.node("ReduceMean", example, self, axes=[axis], keepdims=int(keepdims))

    def argmax(self, axis: int) -> "Symbol":
        found = self.node("ArgMax", self.example.argmax(axis), self, axis=axis, keepdims=0)
        return found.cast(self.floats)

    def argmin(self, axis: int) -> "Symbol":
        return (-1.0 * self).argmax(axis)

    # NumPy's functions, each under its own name.

    def _asarray(self, value: Any, dtype: Any = None) -> "Symbol":
        return self._operand(value)

    _ascontiguousarray = _asarray

    def _clip(self, _: "Symbol", low: float, high: float) -> "Symbol":
        return self.clip(low, high)

    def _where(self, *operands: Any) -> "Symbol":
        return self._apply("Where", np.where, *operands)

    def _einsum(self, equation: str, *operands: Any) -> "Symbol":
        return self._apply(
            "Einsum", lambda *each: np.einsum(equation, *each), *operands, equation=equation
        )

    def _concatenate(self, parts: Sequence[Any], axis: int = 0) -> "Symbol":
        return self._apply("Concat", lambda *each: np.concatenate(each, axis), *parts, axis=axis)

    def _stack(self, parts: Sequence["Symbol"], axis: int) -> "Symbol":
        return self._concatenate([each[(slice(None),) * axis + (None,)] for each in parts], axis)

    def _split(self, _: "Symbol", count: int) -> list["Symbol"]:
        """Into equal parts of the batch."""
        if count == 1:
            return [self]
        row = self.graph("Shape", self.name, start=1)
        parts = self.graph("Reshape", self.name, self.graph("Concat", [count, -1], row, axis=0))
        example = np.split(self.example, count)[0]
        return [self.node("Gather", example, parts, index) for index in range(count)]

    _array_split = _split
