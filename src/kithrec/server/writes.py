"""Routes that change the model. They run on threads, so that reads go on while a write waits for the disk."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, Body

from kithrec.live.service import Receipt, Service
from kithrec.models.audience import id_series
from kithrec.server.shapes import MOST_ROWS, Event, Id, Item, Link, Text, User

T = TypeVar("T")
Rows = Annotated[list[T], Body(max_length=MOST_ROWS)]


def add_writes(router: APIRouter, service: Service) -> None:
    @router.post("/events")
    def add_events(events: Rows[Event]) -> Receipt:
        """Adds ratings and actions. They are on disk before the answer comes, and count in the next response."""
        return service.write([event.row() for event in events])

    @router.post("/trust")
    def add_links(links: Rows[Link]) -> Receipt:
        """Adds or reweighs links. One without a weight is full trust."""
        full = {"weight": service.model.data.full_trust}
        return service.write(trust=[full | link.model_dump(exclude_none=True) for link in links])

    @router.delete("/trust")
    def remove_link(truster: Text, trustee: Text) -> Receipt:
        return service.write(untrust=[{"truster": truster, "trustee": trustee}])

    @router.post("/items")
    def set_items(items: Rows[Item]) -> Receipt:
        """Adds items, or overwrites the given columns of known ones."""
        return service.write(items=[item.row() for item in items])

    @router.post("/items/hide")
    def hide_items(items: Rows[Id]) -> Receipt:
        return service.write(hide=id_series(items))

    @router.post("/items/unhide")
    def unhide_items(items: Rows[Id]) -> Receipt:
        return service.write(unhide=id_series(items))

    @router.post("/users")
    def set_users(users: Rows[User]) -> Receipt:
        """Adds users, or overwrites the given columns of known ones."""
        return service.write(users=[user.row() for user in users])

    @router.delete("/users")
    def forget_user(user: Text) -> dict[str, bool]:
        """Removes a user for good: from the model, its file and the journal. Later writes of theirs are skipped."""
        return {"known": service.forget(user)}
