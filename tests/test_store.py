import numpy as np
import pytest
from safetensors import safe_open

import kithrec as kr
from kithrec.models import store


@pytest.fixture
def path(community, tmp_path):
    kr.PMF(epochs=5, regularization=0.3).fit(community.dataset()).save(tmp_path / "model.kith")
    return tmp_path / "model.kith"


def test_it_is_a_safetensors_file_and_keeps_settings(path):
    with safe_open(path, "np") as file:
        assert "kithrec" in file.metadata()
    assert repr(kr.load(path)) == "PMF(regularization=0.3, epochs=5)"


def test_an_update_touches_neither_the_file_nor_the_mapped_base(path):
    before, model = path.read_bytes(), kr.load(path)
    arrays = model.data.history.index, model.data.raters.index, model.scorer.users, model.scorer.items.vectors
    model.update([{"user": "new", "item": "novel", "rating": 4}, {"user": "anna", "item": "film99", "rating": 2}])
    after = model.data.history.index, model.data.raters.index, model.scorer.users, model.scorer.items.vectors
    assert all(np.shares_memory(old, new) and len(new) > len(old) for old, new in zip(arrays, after, strict=True))
    assert path.read_bytes() == before


def test_a_model_outgrows_its_spare_rows_and_saves_over_its_own_file(path, community):
    model = kr.load(path)
    model.update(community.ratings.with_columns(user="copy of " + community.ratings["user"]))
    model.save(path)
    assert kr.load(path).recommend(model.users).equals(model.recommend(model.users))


def test_damage_is_named(path):
    whole, mean = path.read_bytes(), repr(kr.load(path).scorer.mean).encode()
    vector = kr.load(path).scorer.users[0].tobytes()
    damaged = [b"", b"user,item\n", whole[:100], whole[: len(whole) // 2]]
    for content in [*damaged, whole.replace(vector, vector[::-1]), whole.replace(mean, b"9" + mean[1:])]:
        path.with_name("bad.kith").write_bytes(content)
        with pytest.raises(kr.InputError, match=r"bad\.kith is .*damaged"):
            kr.load(path.with_name("bad.kith"))


def test_a_large_file_is_read_through_only_once_something_has_written_to_it(path, monkeypatch):
    checked, crc32 = [], store.zlib.crc32
    monkeypatch.setattr(store, "ALWAYS_CHECKED", 0)
    monkeypatch.setattr(store.zlib, "crc32", lambda data: checked.append(data) or crc32(data))
    kr.load(path)
    assert len(checked) == 1
    path.write_bytes(path.read_bytes())
    kr.load(path)
    assert len(checked) > 20


def test_a_later_format_asks_for_an_upgrade(path, monkeypatch):
    monkeypatch.setattr(store, "FORMAT", 0)
    with pytest.raises(kr.InputError, match="Upgrade kithrec"):
        kr.load(path)


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full_disk(tensors, scratch, metadata):
        scratch.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before, model = path.read_bytes(), kr.load(path)
    monkeypatch.setattr("safetensors.numpy.save_file", full_disk)
    with pytest.raises(kr.InputError, match="No space left"):
        model.save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before
