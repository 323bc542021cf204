"""implicit's ALS behind the calls of a kithrec model: a dict finds the codes, and answers are frames of ids."""

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k, train_test_split
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from kithrec.kernels.runner import CORES

RANK, SWEEPS, TOP = 64, 15, 10


def fitted(matrix: csr_matrix, rank: int = RANK, sweeps: int = SWEEPS, **settings: float) -> AlternatingLeastSquares:
    with threadpool_limits(1, "blas"):  # As implicit asks for its fit.
        als = AlternatingLeastSquares(rank, iterations=sweeps, num_threads=CORES, random_state=0, **settings)
        als.fit(matrix, show_progress=False)
    return als


class Implicit:
    def __init__(self, rows: pl.DataFrame) -> None:
        self.ids = {side: rows[side].unique(maintain_order=True) for side in ("user", "item")}
        self.codes = {side: {name: code for code, name in enumerate(ids)} for side, ids in self.ids.items()}
        self.matrix = csr_matrix((np.ones(rows.height, np.float32), self._pairs(rows)))

    def fit(self) -> None:
        self.als = fitted(self.matrix)

    def evaluate(self, sample: int) -> dict[str, float]:
        train, test = train_test_split(self.matrix, random_state=0)
        test.data[test.indptr[min(sample, test.shape[0])] :] = 0
        test.eliminate_zeros()
        return ranking_metrics_at_k(fitted(train), train, test, TOP, show_progress=False)

    def predict(self, pairs: pl.DataFrame | list) -> pl.DataFrame:
        """It has no such call, so this is the product of its factors."""
        pairs = pl.DataFrame(pairs, ["user", "item"], orient="row")
        users, items = self._pairs(pairs)
        scores = np.einsum("ij,ij->i", self.als.user_factors[users], self.als.item_factors[items])
        return pairs.with_columns(prediction=scores)

    def recommend(self, who, reasons: bool = False) -> pl.DataFrame:
        if hasattr(who, "items"):
            return self._frame("item", *self.als.recommend(0, self._row(who.items), TOP, recalculate_user=True))
        users = [self.codes["user"][name] for name in who] if isinstance(who, list) else self.codes["user"][who]
        items, scores = self.als.recommend(users, self.matrix[users], TOP)
        weights = None
        for item in items if reasons else ():
            weights = self.als.explain(users, self.matrix, item, weights)[2]
        return self._frame("item", items, scores)

    def explain(self, user, item) -> pl.DataFrame:
        parts = self.als.explain(self.codes["user"][user], self.matrix, self.codes["item"][item])[1]
        return self._frame("item", *map(np.array, zip(*parts, strict=True)))

    def similar_items(self, item) -> pl.DataFrame:
        return self._frame("item", *self.als.similar_items(self.codes["item"][item], TOP))

    def similar_users(self, user) -> pl.DataFrame:
        return self._frame("user", *self.als.similar_users(self.codes["user"][user], TOP))

    def update(self, rows: pl.DataFrame | list) -> None:
        """Solves the users and the items again. It keeps no history, so the new rows are not stored."""
        users, items = self._pairs(pl.DataFrame(rows))
        if not hasattr(self, "transpose"):
            self.transpose = self.matrix.T.tocsr()
        self.als.partial_fit_users(users := np.unique(users), self.matrix[users])
        self.als.partial_fit_items(items := np.unique(items), self.transpose[items])

    def _pairs(self, rows: pl.DataFrame) -> tuple[np.ndarray, ...]:
        return tuple(np.array([codes[name] for name in rows[side].to_list()]) for side, codes in self.codes.items())

    def _row(self, items) -> csr_matrix:
        codes = [self.codes["item"][name] for name in items]
        return csr_matrix((np.ones(len(codes), np.float32), codes, [0, len(codes)]), (1, self.matrix.shape[1]))

    def _frame(self, side: str, codes: np.ndarray, scores: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({side: self.ids[side][codes.ravel()], "score": scores.ravel()})
