"""Running on a Ray cluster. Ray is imported nowhere else, and here only when a cluster is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from kithrec.errors import import_extra
from kithrec.kernels.workers import using
from kithrec.progress import log


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Inside this block, ALS's row solves, lists for many users, folds and trials run on a Ray cluster.

    The results are the same as without it.

    Args:
        address: HOST:PORT of the head of a cluster of which this machine is a node, or "local" for a private
            cluster on this machine that ends with the block. None changes nothing.
    """
    if address is None:
        yield
        return
    import_extra("ray", "cluster")
    from kithrec.distributed.connection import connected
    from kithrec.distributed.pool import Pool

    with connected(address), Pool() as pool, using(pool):
        log.info(f"Using the cluster at {address}. Threads on each node: {', '.join(map(str, pool.threads))}.")
        yield
        if not pool.used:
            log.warning("The cluster had nothing to do: it runs als, lists for many users, folds and trials.")
