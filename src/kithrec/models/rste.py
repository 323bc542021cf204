"""The social trust ensemble, and its two ends: own taste alone and friends alone."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.models.gradient.model import SEARCH_SPACE, GradientModel
from kithrec.models.gradient.objective import Block, GradientSettings, Objective, Parameters
from kithrec.models.gradient.scorer import Factors
from kithrec.models.scorer import FRIENDS, HISTORY, POPULATION, People, Reason, Request
from kithrec.models.settings import Between, setting

PUBLISHED: dict[str, Any] = {
    "regularization": 0.001,
    "optimizer": "descent",
    "biases": False,
    "top": 1,
    "keep_own": False,
}


@dataclass(frozen=True)
class TrustSettings(GradientSettings):
    keep_own: bool = setting(True, "Whether a user who trusts nobody keeps all of their own taste, not just alpha.")


@dataclass(frozen=True)
class RSTESettings(TrustSettings):
    alpha: float = setting(0.4, "The share of own taste. The rest is the friends'.", 0, 1)


def mixture(trusts: Rows, alpha: float, keep_own: bool) -> tuple[Array, Rows]:
    """W = αI + (1 − α) S, as its diagonal and the rest. Each row of S is divided by its number of links."""
    trusts = trusts.only("weight").packed() if alpha < 1 else Rows.empty(len(trusts), weight=np.float32)
    shares = np.where((trusts.sizes == 0) & keep_own, 1, alpha).astype(np.float32)
    return shares, trusts.only(
        value=((1 - alpha) * trusts["weight"] / trusts.sizes[trusts.owners()]).astype(np.float32)
    )


@dataclass
class TrustFactors(Factors):
    sources = (HISTORY, FRIENDS)

    alpha: float
    keep_own: bool

    def lent(self, data: Dataset, people: People) -> tuple[Array, Array]:
        shares, friends = mixture(people.trusts, self.alpha, self.keep_own)
        return shares, friends.times("value", self.users)[:, :-1]

    def basis(self, data: Dataset, people: People) -> Array:
        basis = super().basis(data, people)
        if self.alpha == 0:
            basis[(basis == HISTORY) & (people.trusts.sizes > 0)] = FRIENDS
        return np.where(basis == FRIENDS, POPULATION, basis) if self.alpha == 1 else basis

    def lent_reasons(self, data: Dataset, person: People, item: int, request: Request) -> list[Reason]:
        _, friends = mixture(person.trusts, self.alpha, self.keep_own)
        parts = friends["value"] * (self.users[friends.index, :-1] @ self.items.vectors[item])
        if not (total := float(parts.sum())):
            return []
        parts *= np.sign(total)
        named = friends.index[np.argsort(-parts, kind="stable")][: min(3, (parts > 0).sum())]
        phrase = f"it {'suits' if total > 0 else 'does not suit'} the taste of {{users}}, whom you trust"
        return [Reason("friends", total, phrase, users=named.tolist())]


class TrustEnsemble(Objective):
    """taste = W U, so ∇U = Wᵀ(E V) and ∇V = Eᵀ(W U): linear in ratings and links, whatever the degrees."""

    def __init__(self, data: Dataset, settings: GradientSettings, alpha: float, keep_own: bool) -> None:
        super().__init__(data, settings)
        self.alpha, self.keep_own = alpha, keep_own
        self.shares, self.friends = mixture(data.trusts, alpha, keep_own)
        self.followers = self.friends.transposed(len(data.users))

    def blocks(self) -> dict[str, Block]:
        counts, followers = self.loss.rows.sizes, self.followers
        lent = np.bincount(followers.owners(), followers["value"] ** 2 * counts[followers.index], len(counts))
        users = self.factor_block(self.shares**2 * counts + lent, 0, counts)
        return super().blocks() | {"users": users}

    def tastes(self, parameters: Parameters) -> Array:
        return self._mixed(self.friends, parameters["users"])

    def backward(self, parameters: Parameters, taste_gradient: Array, gradient: Parameters) -> float:
        self._mixed(self.followers, taste_gradient, gradient["users"])
        return 0.0

    def scorer(self, point: Array) -> TrustFactors:
        return TrustFactors(*self.factors(point), self.alpha, self.keep_own)

    def _mixed(self, links: Rows, vectors: Array, out: Array | None = None) -> Array:
        out = links.times("value", vectors, out)
        out += self.shares[:, None] * vectors
        out[:, -1] = vectors[:, -1]  # A bias is one's own.
        return out


class RSTE(GradientModel[RSTESettings]):
    """The social trust ensemble: a blend of the user's taste and the tastes of those they trust.

    Prediction: g(biases + α U(u)·V(j) + (1 − α) Σ S(u,k) U(k)·V(j)), scaled to the ratings, where g is the logistic
    and k runs over the trusted. A list's score is the part inside g. Loss: ½ Σ (r − g)² + ½ λ (|U|² + |V|²).
    A user without ratings is served through their friends, and an unknown user or item through the biases.
    Ma, King and Lyu, "Learning to Recommend with Social Trust Ensemble", SIGIR 2009.
    """

    name = "rste"
    Settings = RSTESettings
    Fitted = TrustFactors
    search_space: ClassVar = SEARCH_SPACE | {"alpha": Between(0, 1)}

    def objective(self, data: Dataset) -> Objective:
        return TrustEnsemble(data, self.settings, self.settings.alpha, self.settings.keep_own)

    @classmethod
    def as_published(cls, **settings: Any) -> Self:
        """With the paper's settings: λ = 0.001, plain gradient descent, no biases, ratings divided by the highest."""
        return cls(**PUBLISHED | settings)


class PMF(GradientModel[GradientSettings]):
    """Probabilistic matrix factorisation: own taste alone, which is rste with α = 1.

    Prediction: g(biases + U(u)·V(j)), with rste's loss. An unknown user or item is served through the biases.
    Salakhutdinov and Mnih, "Probabilistic Matrix Factorization", NIPS 2007.
    """

    name = "pmf"
    Settings = GradientSettings
    Fitted = TrustFactors
    search_space = SEARCH_SPACE

    def objective(self, data: Dataset) -> Objective:
        return TrustEnsemble(data, self.settings, 1.0, True)


class Trust(GradientModel[TrustSettings]):
    """The tastes of trusted users alone, which is rste with α = 0.

    Prediction: g(biases + Σ S(u,k) U(k)·V(j)), with rste's loss. An unknown user or item is served through the biases.
    """

    name = "trust"
    Settings = TrustSettings
    Fitted = TrustFactors
    search_space = SEARCH_SPACE

    def objective(self, data: Dataset) -> Objective:
        return TrustEnsemble(data, self.settings, 0.0, self.settings.keep_own)
