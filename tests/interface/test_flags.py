"""The plain reader of a command line gives what Typer would, or leaves the line to it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudalint.cli import actions
from cudalint.cli.app import dispatch
from cudalint.cli.flags import FLAGS, read_plain

VALUES = ["a.so", "x=y", "", "-", "--", "-v", "--help", "json", "JSON", "never", "local", " 2", "\udcff", "é"]
SPELLINGS = [spelling for flag in FLAGS.values() for spelling in (*flag.spellings, flag.negation) if spelling]
values, spellings = st.sampled_from(VALUES), st.sampled_from(SPELLINGS)
pieces = st.one_of(
    st.tuples(values),
    st.tuples(spellings),
    st.tuples(spellings, values),
    st.tuples(st.tuples(spellings, values).map("=".join)),
)


def without_defaults(params):
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in params.items()}
    default = {name: flag.default for name, flag in FLAGS.items()}
    return {name: value for name, value in given.items() if value not in ([], default.get(name))}


def read_by_typer(words):
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(actions, "check", lambda params: seen.append(params) or 0)
        dispatch(["check", *words])
    return without_defaults(seen[0])


@settings(max_examples=1000, deadline=None)
@given(st.lists(pieces, max_size=4))
def test_it_agrees_with_typer(line):
    words = [word for piece in line for word in piece]
    params = read_plain(words)
    assert params is None or without_defaults(params) == read_by_typer(words)


@pytest.mark.parametrize("name", FLAGS)
def test_it_reads_every_flag(name):
    flag = FLAGS[name]
    value = [] if flag.form == "switch" else [flag.choices[-1] if flag.choices else "x"]
    for spelling in flag.spellings:
        words = ["a.so", spelling, *value, "b.so"]
        assert read_plain(words).keys() == {"paths", name}
        assert without_defaults(read_plain(words)) == read_by_typer(words)


@pytest.mark.parametrize("line", ["--help", "--gpus H100", "--gpu", "--format yaml", "--verbose=1", "-Llib", "-- a"])
def test_it_leaves_the_rest_to_typer(line):
    assert read_plain(line.split()) is None
