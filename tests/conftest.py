import pytest
from hypothesis import settings

import kithrec as kr
from kithrec.cli import main

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def community():
    return kr.community(users=240, items=120, ratings=5000, links=1500)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `kithrec ...` in an empty folder. Returns its output, with its notes in `command.notes`."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        output, call.notes = capsys.readouterr()
        assert code == status, call.notes
        return output

    return call
