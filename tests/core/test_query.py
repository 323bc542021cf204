"""The meaning of each question and option, on data whose answer is known."""

import numpy as np
import polars as pl
import pytest

import kithrec as kr
from kithrec.core import rankers
from kithrec.core.scorer import Scorer

START = 1_700_000_000


def items(frame):
    return frame["item"].to_list()


@pytest.fixture(scope="module")
def shop():
    """a, b, c and d have 40, 20, 10 and 5 buyers. u0 bought them all."""
    rows = [{"user": f"u{user}", "item": item} for place, item in enumerate("abcd") for user in range(40 >> place)]
    catalogue = {
        "item": list("abcd"),
        "margin": [2.0, 8, 32, None],
        "brand": list("xxyy"),
        "sale": [False] * 3 + [True],
    }
    return kr.Popular().fit(kr.Dataset.read(rows, items=kr.Source(catalogue, kinds={"brand": "category"})))


@pytest.mark.parametrize(
    ("boost", "expected"),
    [
        ({"brand=y": 3}, {"a": 40, "c": 30, "b": 20, "d": 15}),
        ({"sale": 10, "brand=x": 0.5}, {"d": 50, "a": 20, "b": 10, "c": 10}),
        ({"margin": 1}, {"c": 40, "b": 20, "a": 10, "d": 5}),
        ({"margin": -0.5}, {"a": 80, "b": 20, "c": 5, "d": 5}),
    ],
)
def test_a_boost_is_a_factor_or_a_power_of_the_ratio_to_the_median(shop, boost, expected):
    for frame in (shop.recommend("new", boost=boost), shop.rank("new", list("abcd"), boost=boost)):
        assert dict(frame.select("item", "score").rows()) == pytest.approx(expected)


def test_a_boost_finds_what_a_full_sort_does(community):
    model, boost = kr.ALS().fit(community.dataset()), {"year": 60, "genres=Horror": 4}
    factors = community.items.select(
        "item", factor=(pl.col("year") / pl.median("year")) ** 60 * (1 + 3 * pl.col("genres").str.contains("Horror"))
    )
    plain = model.recommend(model.users, 120).filter(pl.col("score") > 0.01).join(factors, on="item")
    expected = plain.group_by("user").agg(best=(pl.col("score") * pl.col("factor")).max())
    found = model.recommend(model.users, 1, boost=boost).join(expected, on="user").filter(pl.col("best") > 0.5)
    assert found.height > 100
    np.testing.assert_allclose(found["score"], found["best"], rtol=1e-3)


class Shortlisting(Scorer):
    """Log-odds that fall with the item's code, with a shortlist of two."""

    rates, logits = False, True

    def log_odds(self, data, people, pairs, request):
        return -pairs.item.astype(np.float32)

    def score(self, data, people, pairs):
        return self.log_odds(data, people, pairs, None) - 100 * (pairs.item >= 2).astype(np.float32)


def test_a_boost_brings_in_an_item_from_off_the_shortlist(shop, monkeypatch):
    monkeypatch.setattr(shop, "scorer", Shortlisting())
    monkeypatch.setattr(rankers, "PLACES", 1)
    boost = {"sale": np.exp(2.5)}
    lists = shop.recommend(["new", "u0", "u9"], 2, boost=boost)
    assert lists.select("user", "item").rows() == [("new", "a"), ("new", "d"), ("u9", "d")]
    assert lists["score"].to_list() == pytest.approx([0, -0.5, -0.5])
    parts = shop.explain("new", "d", boost=boost)
    assert parts.filter(source="boost")["contribution"].item() == pytest.approx(2.5)
    assert parts["contribution"].sum() == pytest.approx(-0.5)


def test_what_goes_last_is_never_dropped(shop):
    assert items(shop.recommend("new", last=["a", "gone"])) == list("bcda")
    assert items(shop.recommend("new", 2, offset=2, last="a")) == list("da")
    assert items(shop.recommend("new", last="a", cap={"brand": 1})) == list("bc")


def test_each_user_may_have_their_own_candidates(shop):
    candidates = pl.DataFrame({"user": ["u0", "u1", "u0", "u1"], "item": ["d", "c", "b", "new"]})
    ranked = shop.rank(["u0", "u1"], candidates)
    assert ranked.select("user", "item").rows() == [("u0", "b"), ("u0", "d"), ("u1", "c"), ("u1", "new")]
    assert items(shop.rank("u0", ["new", "newer"])) == ["new", "newer"]
    assert items(shop.rank("u0", ["c", "new", "a"], where="brand=y")) == ["c"]


def test_a_hidden_item_is_in_no_answer(community):
    model = kr.ALS().fit(community.dataset())
    model.update(hide="film2")
    answers = [
        model.vectors(),
        model.similar_items("film1", 200, by="together"),
    ]
    answers.append(model.recommend(kr.Group(["new", "newer"]), 200, boost={"year": 5}, last="film2"))
    assert all(frame.height and "film2" not in frame["item"] for frame in answers)
    assert model.explain("new", "film2")["left_out"][0] == "hidden"


def test_hidden_candidates_come_back_last_and_marked(community):
    model = kr.ALS().fit(community.dataset())
    first, second, third, fourth = items(model.recommend("anna", 4))
    model.update(hide=[first, second])
    candidates = [second, "unheard of", fourth, first, third]
    ranked = model.rank("anna", candidates, reasons=True)
    assert items(ranked) == [third, "unheard of", fourth, first, second]
    assert ranked["available"].to_list() == [True, True, True, False, False]
    assert items(model.rank("anna", candidates, 2, offset=2)) == [fourth, first]
    assert items(model.rank("anna", [first, second, third, fourth], last=third, deny=second)) == [fourth, third, first]


@pytest.mark.parametrize(
    ("user", "options", "standing"),
    [
        ("new", {}, (2, None)),
        ("new", {"n": 1}, (2, "outranked")),
        ("u0", {}, (None, "seen")),
        ("u0", {"keep_seen": True, "deny": "a"}, (1, None)),
        ("new", {"where": "brand=y"}, (None, "filtered")),
        ("new", {"cap": {"brand": 1}}, (None, "capped")),
    ],
)
def test_explain_says_where_an_item_stands(shop, user, options, standing):
    assert shop.explain(user, "b", **options).select("rank", "left_out").unique().rows() == [standing]


def test_explain_gives_a_rank_as_far_down_as_it_is_asked_to_look():
    fans = [{"user": user, "item": item} for item in range(1, 151) for user in range(item, 151)]
    model = kr.Popular().fit(fans)
    standings = [model.explain("new", item, n=n).row(0)[-2:] for item, n in ((100, 10), (101, 10), (101, 120))]
    assert standings == [(100, "outranked"), (None, "outranked"), (101, None)]


@pytest.mark.parametrize(
    ("user", "options", "cause"),
    [
        ("u0", {}, "has been seen"),
        ("u9", {"offset": 10**20}, "past its end"),
        ("u9", {"where": "margin>99"}, "passes the filters"),
        ("u9", {"exclude": [{"user": "u9", "item": "d"}]}, "excluded"),
        ("u9", {"basis": "friends"}, "its basis, population"),
    ],
)
def test_an_empty_list_says_why(shop, caplog, user, options, cause):
    assert shop.recommend(user, **options).is_empty()
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda model: model.recommend("u0", offest=1), "Did you mean 'offset'"),
        (lambda model: model.similar_items("a", context={}), "unknown option of similar_items 'context'"),
        (lambda model: model.recommend("u0", boost={"brand": 2}), "holds no numbers"),
        (lambda model: model.recommend("u0", boost={"brand=x": 0}), "above 0"),
        (lambda model: model.recommend("u0", boost={"margin": float("nan")}), "finite"),
        (lambda model: model.recommend("u0", visits=[]), "in one way"),
        (lambda model: model.recommend(kr.Group([])), "from 1 to 100"),
        (lambda model: model.rank(kr.Group(["u0"]), "a"), "only recommend"),
        (lambda model: model.rank("u0", ["a", "z"], strict=True), "unknown items: 1"),
        (lambda model: model.audience("z"), "unknown item 'z'"),
        (lambda model: model.vectors("things"), "unknown kind of vectors"),
    ],
)
def test_a_bad_question_names_its_cause(shop, ask, cause):
    with pytest.raises(kr.InputError, match=cause):
        ask(shop)


def test_a_member_who_is_outnumbered_still_gets_their_share():
    random = np.random.default_rng(0)
    camps = [(f"{camp}{user}", camp) for camp in "xy" for user in range(60)]
    rows = [{"user": user, "item": f"{camp}{item}"} for user, camp in camps for item in random.choice(300, 20)]
    model = kr.ALS(rank=2).fit(rows)
    group = kr.Group(["x0", "x1", "x2", "y0"])
    assert 2 <= sum(item[0] == "y" for item in items(model.recommend(group, 10))) <= 4
    whole = model.recommend(group, 1000)
    seen = {row["item"] for row in rows if row["user"] in group.members}
    assert sorted(items(whole)) == sorted(set(model.items) - seen) and whole["score"].is_sorted(descending=True)
    assert items(model.recommend(group, 20, offset=400)) == items(whole)[400:420]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [(["session", "time"], {"cup"}), (["time"], {"cup", "jam"}), ([], {"cup", "jam", "pot"})],
)
def test_together_is_a_session_or_else_an_hour_or_else_a_history(columns, expected):
    rows = [("a", "tea", 1, 0), ("a", "cup", 1, 10), ("a", "jam", 2, 900), ("a", "pot", 3, 90_000), ("b", "mug", 1, 0)]
    frame = pl.DataFrame(rows, ["user", "item", "session", "time"], orient="row").with_columns(pl.col("time") + START)
    together = kr.Popular().fit(frame.select("user", "item", *columns)).similar_items("tea", by="together")
    assert set(items(together)) == expected
    beyond_chance = 1 - len(expected) / len(rows)
    assert together["similarity"].to_list() == pytest.approx([beyond_chance / np.sqrt(1 + 10)] * len(expected))


def test_what_everybody_takes_is_not_what_goes_with_an_item():
    rows = [(user, f"hit{hit}") for user in range(100) for hit in range(5)]
    rows += [(user, "first part") for user in range(30)] + [(user, "sequel") for user in range(9)]
    model = kr.Popular().fit(pl.DataFrame(rows, ["user", "item"], orient="row"))
    assert items(model.similar_items("first part", 6, by="together"))[0] == "sequel"


def test_what_was_only_viewed_is_not_bought_together():
    rows = {"user": ["a"] * 3, "item": ["tea", "cup", "jam"], "action": ["buy", "buy", "view"]}
    assert items(kr.Popular().fit(rows).similar_items("tea", by="together")) == ["cup"]


def test_items_with_vectors_are_alike_by_the_exact_cosine():
    vectors = np.random.default_rng(0).normal(size=(60, 40)).astype(np.float32)
    catalogue = pl.DataFrame({"item": range(60), "embedding": vectors, "year": range(1950, 2010)})
    model = kr.Popular().fit(kr.Dataset.read([{"user": 1, "item": 1}], items=catalogue))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = unit @ unit[0]
    similar = model.similar_items(0, by="features")
    assert items(similar) == [str(item) for item in np.argsort(-cosines)[1:11]]
    np.testing.assert_allclose(similar["similarity"], np.sort(cosines)[::-1][1:11], rtol=1e-4)


def test_an_item_known_only_by_its_title_is_compared_by_its_words():
    catalogue = {"item": [1, 2, 3], "title": ["Red tea pot", "Garden hose", "Blue tea pot"]}
    model = kr.Popular().fit(kr.Dataset.read([{"user": 1, "item": 2}], items=catalogue))
    assert items(model.similar_items(3)) == ["1"]
