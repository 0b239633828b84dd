"""A CUDA tensor, as far as dualsvm can tell: not an array, and guarded if it wants a gradient."""

from dataclasses import dataclass

from emulator.arrays import ndarray


@dataclass
class Tensor:
    _array: ndarray
    requires_grad: bool = False

    def requires_grad_(self):
        self.requires_grad = True
        return self

    def detach(self):
        return Tensor(self._array)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self):
        if self.requires_grad:
            raise BufferError("A tensor that wants a gradient must be detached first.")
        return self._array


from_dlpack = Tensor
