"""The command line: parse, call, print. Commands import the library inside their bodies, so that help is instant."""

import logging
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from kithrec import __version__
from kithrec.cli import ask, compare, demo, keep, learn, serve
from kithrec.errors import InputError
from kithrec.progress import log

app = App(
    name="kithrec",
    help="Recommendations from what people liked, what items are made of, and whom people trust.",
    version=__version__,
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    result_action="return_value",
)
COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo.demo, learn.fit, learn.models],
    "Ask": [ask.recommend, ask.predict, ask.explain, ask.similar, ask.profile],
    "Keep up": [keep.update, keep.forget, keep.inspect, serve.serve],
    "Compare": [compare.evaluate, compare.tune, compare.datasets],
}
for _place, (_heading, _commands) in enumerate(COMMANDS.items()):
    _group = Group(_heading, sort_key=_place)
    for _order, _command in enumerate(_commands):
        app.command(_command, group=_group, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for wrong input."""
    notes = logging.StreamHandler(sys.stderr)
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        print(f"kithrec: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        log.removeHandler(notes)
        log.setLevel(logging.NOTSET)
    return 0
