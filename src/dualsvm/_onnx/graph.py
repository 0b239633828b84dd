"""Building an ONNX graph, one operator at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dualsvm import __version__

OPSET = 18
TEXT_OPSET = 20  # the first with StringConcat and RegexFullMatch
_OTHER_OPSETS = {"ai.onnx.ml": 3, "com.microsoft": 1}
_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer
_PREFIX = "dualsvm/"  # keeps inner names apart from those of columns


class Tensor(NamedTuple):
    """A value of a graph, with its type. `shape` leaves out the first axis, that of the rows."""

    name: str
    dtype: Any
    shape: tuple[int, ...] = ()


def type_code(dtype: Any) -> int:
    dtype = np.dtype(dtype)
    if dtype.kind in "SUT":
        dtype = np.dtype(object)
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def require_room(n_bytes: int) -> None:
    if n_bytes > _MOST_BYTES:
        raise ValueError(
            f"As ONNX this model would take {n_bytes / 2**30:.1f} GiB, and that format holds 2. "
            "Make it smaller with dualsvm.compress, or use dualsvm.load_predictor."
        )


class Graph:
    """A graph under construction. ``g("Add", x, 1.0)`` adds an operator, and names its result.

    An operand that is a string is the name of a value. Any other operand is a constant.
    """

    def __init__(self) -> None:
        self.opsets = {"": OPSET}
        self.inputs: list[Tensor] = []
        self.outputs: dict[str, Tensor] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._constant_bytes = 0
        self._serial_numbers = count()

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = self._name(operator)
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        if domain := attributes.get("domain"):
            self.opsets[domain] = _OTHER_OPSETS[domain]
        return result

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self._constant_bytes += array.nbytes
        require_room(self._constant_bytes)
        name = self._name("constant")
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def text(self, value: str | list[str]) -> str:
        """A constant that holds a string, or a list of them."""
        self.opsets[""] = TEXT_OPSET
        return self.constant(np.array(value, object))

    def cast(self, value: str, dtype: Any = np.float64) -> str:
        return self("Cast", value, to=type_code(dtype))

    def total(self, value: str, axis: int, keep: bool = False) -> str:
        return self("ReduceSum", value, [axis], keepdims=int(keep))

    def columns(self, value: str, indices: Any) -> str:
        return self("Gather", value, np.asarray(indices, np.int64), axis=1)

    def side_by_side(self, values: Sequence[str]) -> str:
        return values[0] if len(values) == 1 else self("Concat", *values, axis=1)

    def lookup(self, texts: str, numbers: dict[str, int], default: int) -> str:
        """The number of each text, as int64."""
        numbers = numbers or {"": default}  # The operator needs at least one key.
        return self(
            "LabelEncoder",
            texts,
            domain="ai.onnx.ml",
            keys_strings=list(numbers),
            values_int64s=list(numbers.values()),
            default_int64=default,
        )

    def unique(self, vector: str) -> tuple[str, str]:
        """A vector's distinct entries, and the index of each entry among them."""
        distinct = self._name("distinct")
        positions = self._name("positions")
        outputs = [distinct, self._name("first_positions"), positions]
        self._nodes.append(helper.make_node("Unique", [vector], outputs))
        return distinct, positions

    def unless(self, is_invalid: str, message: str, value: str) -> str:
        """`value`, but the run fails if any entry of `is_invalid` is true.

        ONNX has no assertion. An index out of bounds is an error, though, and the runtime's
        message gives the name of the node, so `message` is made that name.
        """
        n_invalid = self("ReduceSum", self.cast(is_invalid, np.int64), keepdims=0)
        name = f"{message} ({next(self._serial_numbers)})"
        return self("Gather", self("Unsqueeze", value, [0]), n_invalid, name=name)

    def finite(self, value: str, owner: str) -> str:
        """`value`, but the run fails on NaN or infinity, as `owner` does in Python."""
        is_invalid = self("IsNaN", self("Sub", value, value))
        return self.unless(is_invalid, f"{owner} was given NaN or infinity", value)

    def by_row(self, rows: str, function: Callable[[str], str], dtype: Any = float) -> str:
        """Stack `function` of each row, where all rows at once would take too much memory.

        `function` gets a vector of `dtype`, and returns a vector of float64.
        """
        row = self._name("row")
        result, nodes = self._apart(lambda: function(row))
        body = helper.make_graph(
            nodes, self._name("body"), [_vector(row, dtype)], [_vector(result, float)]
        )
        return self("Scan", rows, body=body, num_scan_inputs=1)

    def until_one_is_left(self, texts: str, shorten: Callable[[str], str]) -> str:
        """Apply `shorten` to a vector of strings, again and again, until it has one entry."""
        current = self._name("texts")

        def step() -> tuple[str, str]:
            shorter = shorten(current)
            return self("Greater", self("Size", shorter), 1), shorter

        (goes_on, shorter), nodes = self._apart(step)
        inputs = [
            helper.make_tensor_value_info(self._name("iteration"), type_code(np.int64), []),
            helper.make_tensor_value_info(self._name("condition"), type_code(bool), []),
            _vector(current, object),
        ]
        outputs = [
            helper.make_tensor_value_info(goes_on, type_code(bool), []),
            _vector(shorter, object),
        ]
        body = helper.make_graph(nodes, self._name("body"), inputs, outputs)
        no_limit = ""
        return self("Loop", no_limit, True, texts, body=body)

    def input(self, name: str, dtype: Any, shape: tuple[int, ...]) -> str:
        self.inputs.append(Tensor(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...] = ()) -> None:
        self.outputs[name] = Tensor(value, dtype, shape)

    def take_outputs(self) -> dict[str, Tensor]:
        """Remove the outputs so far, so that a wrapper can make its own from them."""
        outputs = self.outputs
        self.outputs = {}
        return outputs

    def model(self, title: str) -> onnx.ModelProto:
        return self.part(title, self.inputs, self.outputs)

    def part(
        self, title: str, inputs: Sequence[Tensor], outputs: dict[str, Tensor]
    ) -> onnx.ModelProto:
        """The model that computes `outputs` from `inputs`, which may be any values of the graph."""
        given = {tensor.name for tensor in inputs}
        needed = {tensor.name for tensor in outputs.values()}
        nodes = []
        for node in reversed(self._nodes):
            if any(name in needed and name not in given for name in node.output):
                nodes.append(node)
                needed.update(_operands(node))
        nodes.reverse()

        described_outputs = []
        for name, tensor in outputs.items():
            while name in given:
                name += "_"
            nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            described_outputs.append(_described(tensor._replace(name=name)))

        described_inputs = [_described(tensor) for tensor in inputs]
        constants = [each for each in self._constants if each.name in needed]
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(
            helper.make_graph(nodes, title, described_inputs, described_outputs, constants),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
            producer_name="dualsvm",
            producer_version=__version__,
        )

    def _apart(self, build: Callable[[], Any]) -> tuple[Any, list[onnx.NodeProto]]:
        """What `build` returns, and the nodes that it adds, which are kept out of this graph."""
        first = len(self._nodes)
        result = build()
        nodes = self._nodes[first:]
        del self._nodes[first:]
        return result, nodes

    def _name(self, stem: str) -> str:
        return f"{_PREFIX}{stem}{next(self._serial_numbers)}"


def _described(tensor: Tensor) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["rows", *tensor.shape]
    return helper.make_tensor_value_info(tensor.name, type_code(tensor.dtype), shape)


def _vector(name: str, dtype: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, type_code(dtype), [None])


def _operands(node: onnx.NodeProto) -> Iterator[str]:
    """The values that a node reads, with those that the body of a loop reads."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _operands(inner)
