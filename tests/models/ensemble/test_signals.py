"""Each signal against a plain NumPy twin, and on a planted pattern that only it can find.

The twins' data is small enough that no limit on what a pass reads comes into play.
"""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import kithrec as kr
from kithrec.core.scorer import People
from kithrec.data.rows import Rows
from kithrec.models.ensemble.passes import Signals
from kithrec.models.ensemble.ranker import Ranker
from kithrec.models.ensemble.signals import SIGNALS, als, item_weights, order, spectrum

USERS, ITEMS, DAY, START = 30, 24, 86_400, 1.7e9
WORDS = ["red", "green", "blue", "wool", "silk", "sock", "shirt", "hat"]
BESIDE_RESEMBLANCE = ("popularity", "item weights", "resemblance")  # It reads the proposals of the others.


def ensemble(data, **settings):
    return kr.Ensemble(**{"rater": False, "rank": 8, "questions": 1500} | settings).fit(data)


def only(signals, names):
    return Signals(signals.shared, {name: state for name, state in signals.states.items() if name in names})


class World:
    """A small shop with every kind of input, as dense arrays beside the model that was fitted on it."""

    def __init__(self):
        random = np.random.default_rng(0)
        rows = pl.DataFrame(
            {
                "user": random.integers(USERS, size=330),
                "item": random.integers(ITEMS - 2, size=330),
                "action": random.choice(["view", "buy", "dislike"], 330, p=[0.45, 0.45, 0.1]),
                "time": START + DAY * random.integers(40, size=330),
                "place": random.choice(["home", "work"], 330),
            }
        )
        links = pl.DataFrame(random.integers(USERS, size=(45, 2)), schema=["truster", "trustee"])
        titles = [" ".join(random.choice(WORDS, 3, replace=False)) for _ in range(ITEMS)]
        items = pl.DataFrame({"item": range(ITEMS), "title": titles, "brand": ["acme", "bolt", "cove"] * 8})
        users = pl.DataFrame({"user": range(USERS), "group": ["old", "young"] * 15})
        self.data = data = kr.Dataset.read(rows, trust=links, items=items, users=users, context=["place"])
        self.model = ensemble(data, questions=0)
        self.signals = self.model.scorer.ranker.signals
        self.shared = shared = self.signals.shared
        self.titles, self.rows = titles, data.history
        pairs = shared.interactions
        self.met = pairs.matrix(ITEMS).toarray()
        self.strength, self.time = (pairs.matrix(ITEMS, name).toarray() for name in ("strength", "time"))
        self.likes = np.maximum(self.strength, 0)
        self.place = pairs.only(value=np.arange(len(pairs.index)) - pairs.spans[pairs.owners(), 0])
        self.place = self.place.matrix(ITEMS, "value").toarray()
        self.late = self.likes / (1 + self.place / 12) ** 2
        self.people, self.fans, self.sizes = self.met.sum(axis=0), self.likes.sum(axis=0), self.met.sum(axis=1)
        self.analogues = shared.content.analogues.matrix(ITEMS, "value").toarray()
        self.user_vectors = shared.factors.users
        self.item_vectors = self.model.scorer.vectors(data, "item")
        self.own_direction = unit(self.user_vectors)
        self.agreement = np.maximum(self.own_direction @ self.own_direction.T, 0) ** 2

    def values(self, name, strangers=False):
        """Columns × users × items, as the pass computes them in the context of home."""
        signals = only(self.signals, BESIDE_RESEMBLANCE) if name == "resemblance" else self.signals
        network = signals.aligned(signals.prior())
        asked = Rows.group(np.arange(USERS).repeat(ITEMS), USERS, np.tile(np.arange(ITEMS), USERS), {})
        people, contexts = People.of(self.data, np.arange(USERS, dtype=np.int32)), np.zeros((USERS, 1), np.int32)
        if strangers:
            people = replace(
                people, codes=np.full(USERS, -1, np.int32), history=people.history.select(people.codes * 0 - 1)
            )
        inputs = signals.run(self.data, network, people, contexts, asked=asked, with_inputs=True).inputs.astype(float)
        values = np.sign(inputs) * ((1 + np.abs(inputs) / 8) ** 8 - 1)
        own = [place for place, column in enumerate(signals.columns) if column.startswith(f"{name}:")]
        return values[:, own].T.reshape(-1, USERS, ITEMS)

    def borrowed(self, table):
        return table + table @ self.analogues.T

    def events(self, user):
        """Each row's item, worth, time, whether it is a like, and its steps from the latest."""
        span = self.rows.span(user)
        worth = self.shared.config.streams.worth(self.data, self.rows)[span]
        times = self.rows["time"][span]
        steps = (times[:, None] < times).sum(axis=1) + ((times[:, None] == times).sum(axis=1) - 1) / 2
        return self.rows.index[span], worth, times, self.data.is_liked(self.rows)[span], steps


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def habits_twin(world):
    table = np.zeros((8, USERS, ITEMS))
    for user in range(USERS):
        items, worth, times, liked, steps = world.events(user)
        ages = (world.data.now - times) / world.shared.clock.unit
        slow, usual, fast = (1 / (1 + rate * ages) ** 2 for rate in (0.1, 0.5, 2.5))
        for item in set(items):
            own = (items == item) & (worth > 0)
            share = own / np.maximum((times[:, None] == times) @ (own * 1.0), 1)  # Of its occasion.
            lesser = own * ~liked * worth
            since = times > times[own & liked].max(initial=0)
            sums = [share @ slow, share @ usual, share @ fast, lesser @ slow, lesser * since @ usual, share @ liked]
            table[:, user, item] = *sums, own * liked * worth @ usual, own @ 0.7**steps
    return table


def popularity_twin(world):
    likes = world.shared.interactions.matrix(ITEMS, "likes").toarray()

    def above_mean(table, prior):
        return (table.sum(axis=0) - world.people * table.sum() / world.met.sum()) / (world.people + prior)

    return [
        world.borrowed(world.fans),
        world.borrowed(world.sizes**-0.5 @ world.likes),
        above_mean(world.met * np.log(world.sizes)[:, None], 2),
        above_mean(world.strength, 4),
        above_mean(likes > 0, 10),
        (likes > 1).sum(axis=0) / ((likes > 0).sum(axis=0) + 4),
    ]


def trend_twin(world):
    faded = [world.borrowed((world.likes * 2 ** (rate * world.time)).sum(axis=0)) for rate in (0.25, 1, 4)]
    return [*faded, -world.borrowed(world.time.sum(axis=0)) / world.borrowed(world.people)]


def item_weights_twin(world):
    from scipy.optimize import nnls

    counts = (world.likes > 0).sum(axis=1)
    shares = (counts + 10.0) ** item_weights.HEAVY_USERS
    likes = world.likes * (shares * counts.sum() / (shares @ counts))[:, None]
    gram, weights = likes.T @ likes, np.zeros((ITEMS, ITEMS))
    penalty = (
        item_weights.OWN_PENALTY * gram.diagonal()
        + item_weights.FLAT_PENALTY * gram.diagonal()[gram.diagonal() > 0].mean() ** 0.5
        + 1
    )
    for item in range(ITEMS):
        others = np.arange(ITEMS) != item
        system = np.vstack([likes[:, others], np.diag(penalty[others] ** 0.5)])
        weights[others, item] = nnls(system, np.append(likes[:, item], np.zeros(ITEMS - 1)))[0]
    seeds = (world.likes, world.late, world.likes * 0.7**world.place, np.maximum(-world.strength, 0))
    return [world.borrowed(each @ weights) for each in seeds]


def neighbours_twin(world):
    raters = world.data.raters.sizes
    norm = (world.sizes + 10) ** -0.5
    overlap, rare, late = (
        seeds @ world.met.T * norm * (1 - np.eye(USERS))
        for seeds in (world.likes / (raters + 2) ** 0.25, world.likes / (raters + 1), world.late / (raters + 2) ** 0.25)
    )
    closest = overlap.max(axis=1, keepdims=True)
    shares = [
        overlap**2 / closest,
        overlap**4 / closest**3,
        rare * norm,
        late**2 / closest,
        (overlap > 0) * world.agreement**2 * norm**0.5,
    ]
    lately = shares[0] @ (world.likes / (1 - 0.25 * world.time) ** 2)
    return [world.borrowed(each) for each in (*(share @ world.likes for share in shares), lately)]


def friends_twin(world):
    trusts = world.data.trusts.matrix(USERS, "weight").toarray()
    trusting, trusted = trusts.sum(axis=1), trusts.sum(axis=0)
    onward = trusts / np.sqrt(trusting + 2)[:, None] + trusts.T / np.sqrt(trusted + 2)[:, None]
    walk = (trusts + trusts.T) @ onward / np.sqrt(trusting + trusted + 4) * (1 - np.eye(USERS))
    link, norm = trusts + trusts.T / 2, (world.sizes + 10) ** -0.5
    overlap = world.likes / (world.fans + 2) ** 0.25 @ world.met.T * norm
    shares = [
        trusts * norm**0.5,
        link * overlap**2,
        link * world.agreement * norm**0.5,
        link * walk * norm**0.5,
        link * norm / np.sqrt(trusted + 2),
        walk * norm**0.5,
        walk * overlap,
    ]
    lately = (link + walk) * norm**0.5 @ (world.likes / (1 - 0.5 * world.time) ** 2)
    weights = link * (1 + overlap + walk)
    mean = weights @ world.user_vectors / (weights.sum(axis=1, keepdims=True) + 0.5)
    sums = [world.borrowed(each) for each in (*(share @ world.likes for share in shares), lately)]
    return [*sums, mean @ world.item_vectors.T]


def als_twin(world):
    sizes = np.sum(world.shared.factors.items**2, axis=0)
    directions = unit(world.item_vectors / np.sqrt(sizes + als.FLOOR * sizes.mean()))
    anchors = (world.likes > 0) * world.likes**0.25
    turn = ((world.place[:, :, None] > world.place[:, None, :]) * (world.likes > 0)[:, None, :]).sum(axis=2)
    anchors *= turn < 16
    near = np.maximum(directions @ directions.T, 0)
    return [
        world.user_vectors @ world.item_vectors.T,
        world.own_direction @ unit(world.item_vectors).T,
        anchors * 0.25 * 0.75**turn @ directions @ directions.T,
        anchors**4 @ near**4,
        anchors * ((turn == 0) + 0.4 * (turn == 1)) @ near,
        anchors**2 * (turn < 8) * 0.75**turn @ near**2,
    ]


def spectrum_twin(world):
    degrees = np.maximum(world.likes.sum(axis=1), 1e-9)[:, None] * np.maximum(world.fans, 1e-9)
    leading = np.linalg.svd(world.likes / np.sqrt(degrees))[2][0]
    head = world.shared.factors.head
    basis = np.zeros((ITEMS, 8))
    basis[head] = world.signals.states["spectrum"].vectors
    assert basis.T @ basis == pytest.approx(np.eye(8), abs=0.02) and np.linalg.norm(leading @ basis) > 0.999
    projected = world.likes / np.sqrt(np.maximum(world.fans, 1)) @ basis @ basis.T
    return [projected * np.sqrt(world.fans), projected]


def attributes_twin(world):
    holders = world.data.users.features.matrix(2, "value").toarray()
    leans = holders.T @ (world.user_vectors - world.user_vectors.mean(axis=0)) / (holders.sum(axis=0)[:, None] + 10)
    products = holders @ leans @ world.item_vectors.T
    assert world.values("attributes", strangers=True)[1] == pytest.approx(products, abs=1e-4)
    return [products, 0]


def pair_counts(world, users=range(USERS)):
    """Next, after, before and in one basket, for each pair of items."""
    counts = np.zeros((4, ITEMS, ITEMS))
    for user in users:
        items, worth, times, _, steps = world.events(user)
        for first, second in np.ndindex(len(items), len(items)):
            if min(worth[first], worth[second]) <= 0 or items[first] == items[second]:
                continue
            gap, tied = steps[first] - steps[second], np.sum(times == times[first])
            own = counts[:, items[first], items[second]]
            if gap == 0:
                age = (world.shared.clock.epoch - times[first]) / world.shared.clock.unit / order.BASKET_HALF_LIFE
                recency = order.OLD_BASKETS + (1 - order.OLD_BASKETS) * 2 ** -max(age, 0)
                unordered = min(0.7 ** (2 * (tied + 1) // 3 / 2 - 1), 1) / 2
                own += 1 / tied, unordered, unordered, recency / tied**0.5
            elif abs(gap) <= 10:
                faded = 0.7 ** (abs(gap) - 1)
                own += 0 < gap <= 1.5, faded * (gap > 0), faded * (gap < 0), 0
    return counts


def order_twin(world):
    following, after, before, together = pair_counts(world)
    table = np.zeros((7, USERS, ITEMS))
    for user in range(USERS):
        items, worth, _, _, steps = world.events(user)
        weights, steps = (worth > 0) / np.sqrt(world.people[items] + 1), steps - steps.min()
        last, fast, slow = weights * (steps == 0), weights * 0.7**steps, weights * 0.92**steps
        table[:, user] = (
            last @ following[items],
            last @ after[items],
            fast @ after[items],
            fast @ before[items],
            slow @ (after + before)[items],
            np.where(steps == 0, weights, slow / 2) @ together[items],
            weights**0.5 * 0.8**steps @ after[items] ** 0.5,
        )
    return world.borrowed(table / (world.people + 1) ** 0.25)


def features_twin(world):
    flags = world.data.items.features.matrix(3, "value").toarray()
    likes = world.likes.sum(axis=1, keepdims=True)
    share, usual = world.likes @ flags, world.fans @ flags / world.fans.sum()
    return [
        np.log1p(share / (4 * usual + 0.01)) @ flags.T - np.log1p(likes / 4),
        (share - likes * usual) @ flags.T / (likes + 1),
    ]


def context_twin(world):
    worth = np.maximum(world.shared.config.streams.worth(world.data, world.rows), 0)
    everywhere, at_home = (
        world.rows.only(value=each).matrix(ITEMS, "value").toarray()
        for each in (worth, worth * (world.rows["context"][:, 0] == 0))
    )
    likes = (world.likes * at_home / np.maximum(everywhere, 1e-9)).sum(axis=0)
    expected, flags = world.fans * likes.sum() / world.fans.sum(), world.data.items.features.matrix(3).toarray()
    return [np.log((likes + 4) / (expected + 4)), flags @ np.log((likes @ flags + 4) / (expected @ flags + 4))]


def resemblance_twin(world):
    words = np.array([[word in title.split() for word in WORDS] for title in world.titles])
    terms = np.hstack([words, world.data.items.features.matrix(3).toarray()])
    terms = unit(terms * np.log((ITEMS + 1) / (terms.sum(axis=0) + 0.5)))
    cold = world.people == 0
    cosines = terms @ terms.T * (1 - np.eye(ITEMS)) * ~(cold[:, None] & cold)
    shares = cold[:, None] * cosines**2 / (np.sum(cosines**2, axis=1, keepdims=True) + 0.05)
    assert world.analogues == pytest.approx(shares, abs=1e-5)
    proposed = (world.met == 0) & ~cold
    weighted = np.array(item_weights_twin(world)[:3]) * proposed
    rated = np.average(weighted / np.maximum(weighted.max(axis=2, keepdims=True), 1e-12), axis=0, weights=[2, 1, 1])
    merits = (rated + 0.1 * proposed * (world.fans > 0)) * world.likes.any(axis=1, keepdims=True)
    return [world.likes @ cosines**2, world.likes @ cosines**4, merits @ cosines**2, cold * 1.0]


@pytest.fixture(scope="module", autouse=True)
def every_catalogue_is_wide():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spectrum, "NARROW", 2)
        patch.setattr(spectrum, "RANK", 8)
        yield


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.mark.parametrize("signal", SIGNALS, ids=lambda signal: signal.name)
def test_a_signal_equals_its_twin(world, signal):
    twins = globals()[f"{signal.name.replace(' ', '_')}_twin"](world)
    for name, values, twin in zip(signal.columns, world.values(signal.name), twins, strict=True):
        assert np.any(twin) or "without a history" in name, name
        assert values == pytest.approx(np.broadcast_to(twin, values.shape), rel=0.01, abs=2e-3), name


def test_counts_of_order_follow_updates_and_forgetting_exactly():
    world = World()
    later = [{"user": user, "item": (user * step) % 20, "action": "buy"} for user in range(9) for step in (1, 2)]
    for day, row in enumerate(later):
        world.model.update([row | {"time": world.data.now + day // 3 * DAY}])
    world.model.forget(3)
    world.data = world.model.data
    world.rows = world.data.history.packed()
    pairs = world.signals.states["order"].pairs.packed()
    for kind, expected in enumerate(pair_counts(world)):
        found = pairs.only(value=pairs.value[:, kind]).matrix(ITEMS, "value").toarray()
        assert found == pytest.approx(expected, abs=2e-3)


def test_a_new_item_keeps_its_borrowed_weights_when_people_take_it():
    world = World()
    new = int(np.argmin(world.people))
    world.model.update([{"user": user, "item": new, "action": "buy", "time": world.data.now} for user in range(8)])
    world.data = world.model.data
    from_likes = world.values("item weights")[0]
    assert from_likes[:, new].any()
    assert from_likes[:, new] == pytest.approx(from_likes @ world.analogues[new], rel=0.01, abs=2e-3)


# Each pattern gives data, a request, and the items that should lead its list. `later` rows come by an update.


def table_of(pairs, columns=("user", "item")):
    return pl.DataFrame(pairs, schema=columns, orient="row")


def noise(random, users=300, items=200, each=8):
    return table_of([(user, item) for user in range(users) for item in random.choice(items, each, replace=False)])


def dated(rows, random):
    return rows.with_columns(time=START + 100 * DAY * random.random(rows.height))


def habits_pattern(random):
    """Everybody buys one staple again and again."""
    staples = pl.DataFrame({"user": np.arange(300).repeat(5)}).with_columns(item=pl.col("user") % 200)
    return kr.Dataset.read(dated(pl.concat([noise(random), staples]), random)), {"users": 7, "keep_seen": True}, {7}


def popularity_pattern(random):
    """One item has three times the fans of any other, and the visitor is unknown."""
    fans = pl.DataFrame({"user": range(70), "item": 900}, schema={"user": int, "item": int})
    return kr.Dataset.read(pl.concat([noise(random), fans])), {"users": kr.Visitor()}, {900}


def trend_pattern(random):
    """Each item is the fashion for ten days. The last has had the fewest fans."""
    fashions = dated(pl.DataFrame({"user": random.integers(300, size=900)}), random)
    fashions = fashions.with_columns(item=900 + ((pl.col("time") - START + 7 * DAY) // (10 * DAY)).cast(int))
    rows = pl.concat([dated(noise(random), random), fashions], how="diagonal").unique(["user", "item"], keep="first")
    return kr.Dataset.read(rows), {"users": kr.Visitor()}, {910}


def item_weights_pattern(random):
    """A tool is mostly bought in a kit, whose other parts explain each other. Only its refill needs the tool."""
    kits = [(user, 20 * (user % 10) + part) for user in range(200) for part in range(1, 20)]
    refills = [(user, 20 * (user % 10) + part) for user in range(200, 270) for part in (0, 1)]
    return kr.Dataset.read(table_of(kits + refills)), {"users": kr.Visitor([41])}, {40}


def neighbours_pattern(random):
    """Users keep to their own tenth of the catalogue. After the fit, a few of each tenth take up a new item."""
    rows = noise(random, items=20).with_columns(item=pl.col("item") + 20 * (pl.col("user") % 10))
    later = table_of([(user, 900 + user % 10) for user in range(100)] + [(102, 900)])
    return kr.Dataset.read(rows), {"users": kr.Visitor([41, 42, 43]), "allow": range(900, 910), "later": later}, {902}


def als_pattern(random):
    """The two halves of a club share links and no item. The visitor has no links, and has had all of one half's."""
    rows = noise(random, users=480, items=3, each=2).with_columns(item=pl.col("item") + 3 * (pl.col("user") % 32))
    links = [(user, other) for user in range(480) for other in range(user % 16, user, 16)]
    data = kr.Dataset.read(rows, trust=table_of(links, ("truster", "trustee")))
    return data, {"users": kr.Visitor([6, 7, 8])}, {54, 55, 56}


def spectrum_pattern(random):
    """A city takes up the dimensions of ALS, and seven villages are too small for one.

    Villagers go to the city's station, their square and inn, and one of two shops. So no fan joins the two shops of a
    village, and that of the first village has the most fans.
    """
    homes = [(20 + 4 * (turn % 7), 2 + turn // 28) for turn in range(56)] + [(20, 3)]
    villagers = [
        (user, item)
        for user, (square, shop) in enumerate(homes, 300)
        for item in (0, square, square + 1, square + shop)
    ]
    rows = pl.concat([noise(random, items=20), table_of(villagers)])
    return kr.Dataset.read(rows), {"users": kr.Visitor([30]), "allow": range(23, 48, 4)}, {31}


def friends_pattern(random):
    """The visitor only trusts somebody."""
    rows = noise(random)
    return kr.Dataset.read(rows), {"users": kr.Visitor(friends=[5])}, set(rows.filter(user=5)["item"])


def attributes_pattern(random):
    """Each trade has its own items, and the visitor only names theirs. Cooks have done the least."""
    rows = noise(random, items=20).with_columns(item=pl.col("item") + 20 * (pl.col("user") % 5))
    rows = rows.filter((pl.col("user") % 5 != 2) | (pl.col("user") < 200))
    users = pl.DataFrame({"user": range(300), "trade": ["baker", "smith", "cook", "weaver", "mason"] * 60})
    return kr.Dataset.read(rows, users=users), {"users": kr.Visitor(attributes={"trade": "cook"})}, set(range(40, 60))


def order_pattern(random):
    """Everybody watches a ring of episodes in turn, so only order tells the next one from the one before."""
    rows = pl.DataFrame({"user": np.arange(300).repeat(8), "step": np.tile(np.arange(8), 300)})
    starts = random.integers(60, size=300).repeat(8)
    rows = rows.select("user", item=(pl.col("step") + starts) % 60, time=START + 60 * pl.col("step") + 9e4 * starts)
    return kr.Dataset.read(rows), {"users": kr.Visitor([20, 21, 22])}, {23}


def features_pattern(random):
    """Users keep to one flavour, which is a number and no tag. The visitor likes items that nobody has met."""
    rows = noise(random, items=40).with_columns(item=5 * pl.col("item") + pl.col("user") % 5)
    flavours = pl.DataFrame(np.tile(0.9 * np.eye(5), (44, 1)), schema=["sweet", "sour", "salty", "bitter", "hot"])
    items = flavours.with_row_index("item")
    return kr.Dataset.read(rows, items=items), {"users": kr.Visitor([202, 207])}, set(range(2, 220, 5))


def context_pattern(random):
    """In the rain, people take an umbrella."""
    umbrellas = pl.DataFrame({"user": range(12), "item": 900, "sky": "rain"}).cast({"item": int})
    rows = pl.concat([noise(random).with_columns(sky=pl.lit("sun")), umbrellas])
    return kr.Dataset.read(rows, context=["sky"]), {"users": kr.Visitor(), "context": {"sky": "rain"}}, {900}


def resemblance_pattern(random):
    """Readers keep to a topic that only a rare word of the title tells, and the visitor's one like is new."""
    rows = noise(random, items=10, each=4).with_columns(item=20 * pl.col("item") + pl.col("user") % 20)
    items = pl.DataFrame({"item": range(220), "title": [f"Notes{item} on topic{item % 20}" for item in range(220)]})
    return kr.Dataset.read(rows, items=items), {"users": kr.Visitor([203])}, set(range(3, 200, 20))


def leads(model, signals, network, request, right):
    """Whether these signals, under these weights, put a right item first."""
    model.scorer.ranker = Ranker(signals, network, None)
    lists = model.recommend(n=50, **request)
    return int(lists["item"][0]) in right and lists["score"][0] > lists["score"][-1]


@pytest.mark.parametrize("signal", SIGNALS, ids=lambda signal: signal.name)
def test_a_signal_finds_its_planted_pattern(signal):
    data, request, right = globals()[f"{signal.name.replace(' ', '_')}_pattern"](np.random.default_rng(1))
    model = ensemble(data, rank=16, half_life=1e4)  # Or popularity would fade, and find the trend.
    if "later" in request:
        model.update(request.pop("later"))
    assert int(model.recommend(**request)["item"][0]) in right

    # With its weights alone it still does, and with none at all nothing does.
    ranker = model.scorer.ranker
    own = np.array([name.startswith(f"{signal.name}:") for name in ranker.network.columns])
    for kept, finds in ((own, True), (own & False, False)):
        prior = ranker.signals.prior()
        prior.linear[~kept] = 0
        assert leads(model, ranker.signals, prior, request, right) == finds

    # Nor do all the other signals together.
    others = only(ranker.signals, ranker.signals.states.keys() - {signal.name})
    assert not leads(model, others, others.prior(), request, right)
