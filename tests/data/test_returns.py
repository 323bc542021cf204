"""A return that comes after its purchase was learned counts once, and in every later fit."""

import polars as pl
import pytest

import kithrec as kr
from kithrec.data.entries import frame_of
from kithrec.live.service import Service

START = 1_700_000_001


def event(user, item, count, second, action="buy"):
    return {"user": user, "item": item, "action": action, "count": count, "time": START + second}


BOUGHT = [event("a", "x", 1, 0, "view"), event("a", "x", 5, 1), event("a", "y", 1, 2), event("b", "x", 2, 3)]
RETURN = event("a", "x", -2, 10)


def counts(model):
    """What a holds of x, oldest first. The rows by item must agree."""
    data = model.data
    user = data.users.ids.codes(["a"])
    rows = frame_of(data, user, data.history.select(user).packed()).filter(item="x")
    assert data.raters.packed()["count"].sum() == data.history.packed()["count"].sum()
    return rows["count"].to_list()


@pytest.mark.parametrize(("count", "left"), [(-2, [1, 5, 1]), (-4, [1, 4]), (-9, [1])])
def test_a_return_comes_off_the_latest_purchases_and_leaves_the_views(count, left):
    model = kr.Popular().fit(BOUGHT)
    model.update([event("a", "x", 3, 5)])
    assert model.update([event("a", "x", count, 10)])
    assert counts(model) == counts(model.refit()) == counts(kr.Popular().fit(BOUGHT, like=model)) == left


def test_a_return_that_comes_again_counts_once(tmp_path):
    pl.DataFrame([RETURN]).drop("time").write_csv(undated := tmp_path / "returns.csv")
    named = [{**RETURN, "time": None, "event_id": "r1"}]
    for source in ([RETURN], undated, named):
        model = kr.Popular().fit(BOUGHT)
        assert model.update(source).returns == 1
        assert not model.update(source)
        assert counts(model) == [1, 3]
    assert not kr.Popular().fit([*BOUGHT, RETURN]).update([RETURN])


def test_an_export_that_has_the_return_and_a_later_purchase_keeps_both():
    model = kr.Popular().fit(BOUGHT)
    model.update([RETURN])
    assert counts(kr.Popular().fit([*BOUGHT, RETURN, event("a", "x", 4, 20)], like=model)) == [1, 3, 4]


def test_without_times_a_later_purchase_outlives_the_return():
    model = kr.Popular().fit(pl.DataFrame(BOUGHT).drop("time"))
    for count in (-2, 4):
        model.update([{"user": "a", "item": "x", "action": "buy", "count": count}])
    assert counts(model) == counts(model.refit()) == [1, 3, 4]


@pytest.mark.parametrize("merged", [False, True])
def test_a_posted_return_is_replayed(tmp_path, monkeypatch, merged):
    kr.Popular().fit(BOUGHT).save(path := tmp_path / "shop.kith")
    service = Service(path)
    for posted in (RETURN, RETURN, event("a", "x", 4, 20)):
        service.write([posted])
    assert counts(service.model) == [1, 3, 4]
    service.close()
    if merged:
        monkeypatch.setattr("kithrec.storage.replay.MAX_BATCHES", 1)
    assert counts(kr.load(path)) == [1, 3, 4]


@pytest.mark.parametrize(("other", "left"), [(event("a", "x", -1, 11), [1, 2]), (event("a", "x", 4, 5), [1, 5, 2])])
def test_a_posted_return_heeds_a_write_that_overtook_it(tmp_path, other, left):
    kr.Popular().fit(BOUGHT).save(path := tmp_path / "shop.kith")
    first, second = Service(path), Service(path)
    checked = first.check([RETURN])
    second.write([other])
    first.record(checked)
    assert counts(first.model) == counts(second.model) == left
    first.close()
    second.close()
