"""How long to sample, at what rank, and what each sweep counts for."""

from dataclasses import dataclass

import numpy as np

from kithrec.data.rows import Rows

POWER = 1.0
BURN = 0.1
ROWS_A_SWEEP = 50  # A stretch lasts one sweep for this many rows on the smaller side.
SHORTEST = 2
MOST_HELD = 30_000


@dataclass(frozen=True)
class Schedule:
    rank: int
    sweeps: int
    stretch: int  # Sweeps that are averaged in one basis.
    trial: int  # Sweeps during which some ratings are held out.
    held: int

    @classmethod
    def of(cls, ratings: Rows, raters: Rows, rank: int | None, sweeps: int | None) -> "Schedule":
        count, users, items = len(ratings.index), np.count_nonzero(ratings.sizes), np.count_nonzero(raters.sizes)
        if rank is None:
            density = count / (users + items)
            rank = 7 if density < 6 or min(users, items) < 300 else 15 if density < 50 else 31
        sweeps = sweeps or 200
        trial = max(sweeps // 3, min(sweeps - 2, 12), 1)
        held = min(count // 10, max(int(min(count / 10, MOST_HELD) * min(sweeps / 100, 1)), 1_000))
        return cls(rank, sweeps, max(min(users, items) // ROWS_A_SWEEP, SHORTEST), trial, held)

    def weight(self, sweep: int) -> float:
        """Later sweeps weigh more in the averages, and the first few next to nothing."""
        late = sweep + 1 - int(BURN * self.sweeps)
        return late**POWER if late > 0 else 1e-3 * 4.0 ** max(late, -100)

    def ends_stretch(self, sweep: int) -> bool:
        """Stretches are counted back from the end, and the burn-in belongs to the first."""
        return (self.sweeps - 1 - sweep) % self.stretch == 0 and (
            sweep >= 2 * BURN * self.sweeps or sweep == self.sweeps - 1
        )
