"""A certificate as a saved file holds it."""

from typing import Any

import numpy as np

from dualsvm._io.requirements import require
from dualsvm._solvers.certificate import CONVEXITY, MEASURES, STATUSES, Certificate, Parts, parts_of

_STATUS_NAMES = np.array(STATUSES, dtype=bytes)


def certificate_record(certificate: Certificate) -> dict[str, Any]:
    """The parts go in arrays, under "pairs", since a thousand classes have half a million."""
    record = {name: getattr(certificate, name) for name in ("status", *MEASURES, "convex")}
    parts = parts_of(certificate)
    if len(parts.status) > 1:
        columns = {name: getattr(parts, name) for name in (*MEASURES, "convex")}
        record["pairs"] = {"status": _STATUS_NAMES[parts.status], **columns}
    return record


def certificate_from(record: dict[str, Any], n_parts: int) -> Certificate:
    require(record["status"] in STATUSES and record["convex"] in CONVEXITY, "certificate")
    return Certificate(
        status=record["status"],
        primal=float(record["primal"]),
        dual=float(record["dual"]),
        gap=float(record["gap"]),
        relative_gap=float(record["relative_gap"]),
        kkt_violation=float(record["kkt_violation"]),
        convex=record["convex"],
        _pairs=_parts_from(record["pairs"], n_parts) if n_parts > 1 else (),
    )


def _parts_from(columns: dict[str, Any], n_parts: int) -> Parts:
    require(all(column.shape == (n_parts,) for column in columns.values()), "certificate")
    is_status = columns["status"].astype(bytes)[:, None] == _STATUS_NAMES
    require(is_status.any(axis=1).all(), "certificate")
    require(np.isin(columns["convex"], range(len(CONVEXITY))).all(), "certificate")
    return Parts(
        status=is_status.argmax(axis=1).astype(np.int8),
        primal=columns["primal"].astype(np.float64),
        dual=columns["dual"].astype(np.float64),
        gap=columns["gap"].astype(np.float64),
        relative_gap=columns["relative_gap"].astype(np.float64),
        kkt_violation=columns["kkt_violation"].astype(np.float64),
        convex=columns["convex"].astype(np.int8),
    )
