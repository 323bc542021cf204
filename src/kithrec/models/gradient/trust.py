"""The social trust ensemble's taste: W U, with W = αI + (1 − α) S."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels import gradient as kernels
from kithrec.kernels.jit import Array
from kithrec.kernels.runner import run
from kithrec.models.gradient.loss import Link
from kithrec.models.gradient.objective import Block, GradientSettings, Objective, Parameters
from kithrec.models.gradient.scorer import Factors
from kithrec.models.scorer import FRIENDS, HISTORY, People


def mixture(trusts: Rows, alpha: float, keep_own: bool) -> tuple[Array, Rows]:
    """W as its diagonal and the rest. Each row of S is divided by its number of links."""
    trusts = trusts.only("weight").packed() if alpha < 1 else Rows.empty(len(trusts), weight=np.float32)
    shares = np.where((trusts.sizes == 0) & keep_own, 1, alpha).astype(np.float32)
    values = (1 - alpha) * trusts["weight"] / trusts.sizes[trusts.owners()]
    return shares, trusts.only(value=values.astype(np.float32))


class Mixer:
    """Multiplies vectors by diag(shares) + links, or by its transpose. The bias column is left as it is."""

    def __init__(self, shares: Array, links: Rows) -> None:
        self.shares, self.links, self.transpose = shares, links, links.transposed(len(links))
        self._blocks = links.blocks(), self.transpose.blocks()

    def times(self, vectors: Array, out: Array | None = None, transposed: bool = False) -> Array:
        out, links = np.empty_like(vectors) if out is None else out, self.transpose if transposed else self.links
        run(
            kernels.mix_rows,
            self._blocks[transposed],
            links.spans,
            links.index,
            links["value"],
            self.shares,
            vectors,
            out,
        )
        return out

    def spread(self, counts: Array) -> Array:
        """How many of these counts each vector answers for: each is weighted by the square of its share."""
        lent = self.transpose["value"] ** 2 * counts[self.transpose.index]
        return self.shares**2 * counts + np.bincount(self.transpose.owners(), lent, len(counts))


@dataclass
class TrustFactors(Factors):
    alpha: float
    keep_own: bool

    @property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return (HISTORY,) if self.alpha == 1 else (HISTORY, FRIENDS)

    def friends(self, people: People) -> tuple[Rows, Array]:
        return mixture(people.trusts, self.alpha, self.keep_own)[1], self.users

    def lent(self, people: People) -> tuple[Array, Array]:
        shares, friends = mixture(people.trusts, self.alpha, self.keep_own)
        return shares, friends.times("value", self.users)[:, :-1]

    def basis(self, data: Dataset, people: People) -> Array:
        basis = super().basis(data, people)
        if self.alpha == 0:
            basis[(basis == HISTORY) & (people.trusts.sizes > 0)] = FRIENDS
        return basis


class TrustEnsemble(Objective):
    """taste = W U, so ∇U = Wᵀ(E V) and ∇V = Eᵀ(W U): linear in ratings and links, whatever the degrees."""

    def __init__(
        self, data: Dataset, settings: GradientSettings, alpha: float, keep_own: bool, link: Link | None = None
    ) -> None:
        super().__init__(data, settings, link)
        self.alpha, self.keep_own, self.mixer = alpha, keep_own, Mixer(*mixture(data.trusts, alpha, keep_own))

    def blocks(self) -> dict[str, Block]:
        counts = self.ratings.sizes
        return super().blocks() | {"users": self.factor_block(self.mixer.spread(counts), 0, counts)}

    def tastes(self, parameters: Parameters) -> Array:
        return self.mixer.times(parameters["users"])

    def backward(self, parameters: Parameters, taste_gradient: Array, gradient: Parameters) -> float:
        self.mixer.times(taste_gradient, gradient["users"], transposed=True)
        return 0.0
