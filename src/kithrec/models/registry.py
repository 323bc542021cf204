"""Every model by name. The command line, loading, the docs' table and the contract tests all read this."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kithrec.errors import unknown

if TYPE_CHECKING:
    from kithrec.models.base import Model

DEFAULT = "ensemble"
MODELS = {
    "ensemble": "ensemble.Ensemble",
    "bayes": "bayes.Bayes",
    "als": "als.ALS",
    "ease": "ease.EASE",
    "content": "content.ContentRegression",
    "rste": "rste.RSTE",
    "pmf": "rste.PMF",
    "trust": "rste.Trust",
    "sorec": "sorec.SoRec",
    "socialmf": "socialmf.SocialMF",
    "trustsvd": "trustsvd.TrustSVD",
    "user-knn": "knn.UserKNN",
    "item-knn": "knn.ItemKNN",
    "hybrid-knn": "knn.HybridKNN",
    "trust-knn": "trust_knn.TrustKNN",
    "bias": "bias.Bias",
    "popular": "popular.Popular",
}


def model_class(name: str) -> type["Model[Any]"]:
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    module, _, class_name = MODELS[name].rpartition(".")
    return getattr(import_module(f"kithrec.models.{module}"), class_name)
