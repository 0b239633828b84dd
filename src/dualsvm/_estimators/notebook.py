"""What a notebook shows of an estimator, beyond scikit-learn's own diagram."""

from typing import Any

_SKLEARN_MANUAL = "https://scikit-learn.org/stable/modules"
_NAMESAKES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR")


class NotebookDisplay:
    """The hooks that scikit-learn's diagram calls, also for a step of a Pipeline."""

    def _sk_visual_block_(self) -> Any:
        # This module is private. If the import ever fails, scikit-learn draws its usual box.
        from sklearn.utils._repr_html.estimator import _VisualBlock

        return _VisualBlock(
            "single",
            self,
            names=type(self).__name__,
            name_details=str(self),
            name_caption=_caption(self),
        )

    def _get_doc_link(self) -> str:
        """scikit-learn shows the parameters' tooltips only if the estimator has a page to link to.

        Our manual has no public address, so this is the nearest page of scikit-learn's.
        """
        name = type(self).__name__
        if name in _NAMESAKES:
            return f"{_SKLEARN_MANUAL}/generated/sklearn.svm.{name}.html"
        return f"{_SKLEARN_MANUAL}/svm.html"


def _caption(estimator: Any) -> str | None:
    """A loaded or compressed model may have no certificate, and a linear one has no vectors."""
    facts = []
    certificate = getattr(estimator, "certificate_", None)
    if certificate is not None:
        facts.append(certificate.status)
        facts.append(f"relative gap {certificate.relative_gap:.1e}")
    if hasattr(estimator, "support_"):
        count = len(estimator.support_)
        facts.append("1 support vector" if count == 1 else f"{count:,} support vectors")
    return ", ".join(facts) or None
