"""A model's sums of kernel values on a GPU."""

import scipy.sparse as sp

from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.expansion import CudaExpansion
from dualsvm._backends.moments import distant_origin, moved_to
from dualsvm._kernels.choice import self_similarities
from dualsvm._problems.model import Model
from dualsvm._problems.weight_vectors import moved_intercepts
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Matrix


class DeviceDecider:
    """As `Decider`, but it leaves the last check of the values to that."""

    def __init__(self, device: Device, model: Model, weights: Matrix) -> None:
        self._intercept, self._squared_radius = model.intercept, model.squared_radius
        self._origin, vectors = None, model.vectors
        if model.coef is not None:  # each w serves as its function's only vector
            vectors, weights = model.coef, sp.eye_array(len(model.intercept), format="csr")
        if model.coef is not None and model.squared_radius is not None:
            # R² − |x − centre|², measured from near the data so that nothing large cancels.
            self._origin = distant_origin(model.vectors)
            vectors = moved_to(vectors, self._origin)
            squared_norm = self_similarities(model.kernel, vectors)
            self._intercept = model.squared_radius - squared_norm
            if self._origin is not None:
                self._intercept = moved_intercepts(self._intercept, 2 * vectors, -self._origin)
        self._expansion = CudaExpansion(device, model.kernel, vectors, model.support, weights)

    def values(self, X: Matrix, team: Team) -> Floats:
        sums = self._expansion.values(X, team)
        if self._squared_radius is not None:
            sums = 2 * sums - self._expansion.self_similarities(X, team, self._origin)[:, None]
        sums += self._intercept
        return sums
