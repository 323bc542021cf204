"""Brings the fitted model up to date with changed data."""

import numpy as np

from kithrec.core.scorer import People
from kithrec.data.arrays import grown
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array
from kithrec.models.bayes.latent import Overlay
from kithrec.models.bayes.parameters import Parameters
from kithrec.models.bayes.priors import LINKS, item_inputs
from kithrec.models.bayes.solving import solve_items, solve_users
from kithrec.models.updating import emptied

WELL_KNOWN = 200  # An item that the fit knew by more ratings than this keeps its vector,
DRIFT = 0.1  # until their number has changed by this share.


def fold_in(model: Parameters, data: Dataset, changes: Changes) -> None:
    _make_room(model, data)
    if len(changes.users):
        _fold_in_users(model, data, changes.users)
    if len(changes.items):
        _fold_in_items(model, data, changes.items)


def _make_room(model: Parameters, data: Dataset) -> None:
    """To the fit, a new user is anybody at all, and a new item is what its features say."""
    if len(model.users.vectors) >= len(data.users) and len(model.items.vectors) >= len(data.items):
        return
    users = np.arange(len(model.users.vectors), len(data.users))
    items = np.arange(len(model.items.vectors), len(data.items))
    model.users.make_room(len(data.users), len(data.items))
    model.items.make_room(len(data.items), len(data.users))
    for effect in model.effects.values():
        effect.table.grow(effect.term.owners(data))
    for overlay, side in ((model.updated_users, data.users), (model.fitted_items, data.items)):
        if overlay:
            overlay.slots = grown(overlay.slots, len(side), -1)
    if model.opinions:
        model.opinions.make_room(data)
    model.popularity.items = grown(model.popularity.items, len(data.items), model.popularity.unknown)
    _reset_users(model, users)
    if len(items):
        inputs = item_inputs(data.items.features.select(items), Rows.empty(len(items)))
        model.items.vectors[items] = model.items.centres(inputs)
        model.items.uncertainty[items] = model.items.cold_uncertainty


def _reset_users(model: Parameters, users: Array) -> None:
    model.users.vectors[users] = model.users.cold["constant"]
    model.users.noise[users] = 1 / model.variance
    model.users.uncertainty[users] = model.users.cold_uncertainty


def _erase_users(model: Parameters, users: Array) -> None:
    _reset_users(model, users)
    model.users.selection[users] = 0
    model.users.erase_inputs(LINKS, users)
    model.items.erase_inputs(("met",), users)
    for name in model.user_terms:
        model.effects[name].table.replace(users, Rows.empty(len(users), effect=np.float32))
    if model.opinions:
        model.opinions.levels[users] = model.opinions.mean


def _fold_in_users(model: Parameters, data: Dataset, users: Array) -> None:
    if len(gone := emptied(data, users)):
        _erase_users(model, gone)
    estimates, effects = solve_users(model, data, People.of(data, users))
    overlay = model.updated_users = model.updated_users or Overlay.over(model.users)
    slots = overlay.set(users, estimates)
    terms = len(model.user_terms)
    overlay.effects.grow(len(overlay.estimates.vectors) * terms)
    overlay.effects.replace((slots[:, None] * terms + np.arange(terms)).ravel(), effects)


def _fold_in_items(model: Parameters, data: Dataset, items: Array) -> None:
    before = model.popularity.counts(items)
    settled = (before > WELL_KNOWN) & (abs(data.raters.select(items).sizes - before) < DRIFT * before)
    overlay = model.fitted_items = model.fitted_items or Overlay.over(model.items)
    slots = overlay.slots[items]
    if np.count_nonzero(back := settled & (slots >= 0)):  # The ratings that had moved it were removed.
        model.items.set(items[back], overlay.estimates.select(slots[back]))
    if len(first := items[~settled & (slots < 0)]):
        overlay.set(first, model.items.select(first))
    if len(moving := items[~settled]):
        model.items.set(moving, solve_items(model, data, moving))
    if model.opinions and len(changed := items[~settled | back]):
        model.opinions.recount(data, changed)
