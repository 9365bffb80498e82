"""Seeded Hypothesis tests: each parser gives back what was put in, and answers damage with its own error."""

import shlex
from contextlib import suppress

import lz4.block
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from cudalint.formats import ar, elf, fatbin, link_command, payload, ptx, sass
from cudalint.formats.detect import detect
from cudalint.formats.dynamic import gnu_hash
from cudalint.formats.ld_cache import LdCache
from cudalint.formats.source import Source
from cudalint.hostcode import aarch64, x86_64
from cudalint.hostcode.instructions import CALL
from cudalint.support import demangler
from cudalint.support.errors import InputError, UsageError
from cudalint.support.names import demangle, readable
from tests import forgery
from tests.conftest import lacking
from tools import fuzz, seeds, toolkits

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
names = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,40}", fullmatch=True)


def source(data):
    return Source(data, "input")


def soup(*tokens):
    return st.lists(st.sampled_from(tokens), max_size=40)


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    toolkits.find() or lacking("nvcc")
    return fuzz.exerciser(tmp_path_factory.mktemp("damaged"))


@pytest.mark.parametrize("format", seeds.PATTERNS)
@settings(seeded, max_examples=150)
@given(number=st.integers(0, 99), rng=st.randoms(use_true_random=True))
def test_damage_raises_nothing_through_the_whole_check(exercise, format, number, rng):
    files = seeds.of_format(format)
    original = files[number % len(files)].read_bytes()
    damaged = fuzz.mutate(original, rng)
    assert len(damaged) == len(original)
    exercise(damaged)


CODECS = {
    0: lambda data: data,
    forgery.LZ4: lambda data: lz4.block.compress(data, store_size=False),
    forgery.ZSTD: zstandard.compress,
}
images = st.tuples(
    st.sampled_from([forgery.PTX, forgery.CUBIN]),
    st.integers(10, 200),
    st.sampled_from(["", "a", "f"]),
    st.sampled_from(list(CODECS)),
    st.binary(min_size=1, max_size=200).map(forgery.padded),
)


@seeded
@given(st.lists(st.tuples(st.integers(0, 9), st.lists(images, max_size=4)), max_size=4))
def test_fatbins_give_back_their_images(containers):
    suffixes = {"": 0, "a": 0x100000, "f": 0x200000}
    data = source(
        b"".join(
            bytes(8 * gap)
            + forgery.container(
                *(
                    forgery.image(CODECS[codec](code), kind, codec | suffixes[suffix], len(code), arch)
                    for kind, arch, suffix, codec, code in contents
                )
            )
            for gap, contents in containers
        )
    )
    found = [
        [
            (i.kind, i.arch, i.suffix, payload.payload(data, i).peek(0, 999), b"".join(payload.pieces(data, i)))
            for i in c.images
        ]
        for c in fatbin.containers(data, 0, data.size)
    ]
    assert found == [
        [(("ptx", "cubin")[kind - 1], arch, suffix, code, code) for kind, arch, suffix, _, code in contents]
        for _, contents in containers
    ]


@seeded
@given(st.binary(max_size=300))
def test_a_container_never_reaches_past_its_section(tail):
    data = source(forgery.container(tail) + bytes(64))
    for container in fatbin.containers(data, 0, data.size - 64):
        assert container.offset + container.size <= data.size - 64
        assert all(i.stream.offset + i.stream.stored_size <= data.size - 64 for i in container.images)


@seeded
@given(st.lists(st.tuples(names, st.binary(max_size=50)), max_size=6), st.booleans())
def test_archives_give_back_their_members(members, bsd):
    table, body = b"", b""
    for name, data in members:
        if bsd:
            body += forgery.member(b"#1/%d" % len(name), name.encode() + data)
        else:
            body += forgery.member(b"/%d" % len(table) if len(name) > 15 else f"{name}/".encode(), data)
            table += f"{name}/\n".encode()
    found = ar.members(source(b"!<arch>\n" + forgery.member(b"//", table) + body))
    assert [(member.name, member.contents.peek(0, 99)) for member in found] == members


@seeded
@given(st.lists(st.binary(max_size=300).map(lambda name: name.replace(b"\0", b"")), max_size=8))
def test_a_string_table_reads_the_same_each_way(strings):
    data = b"".join(string + b"\0" for string in strings)
    table = elf.Strings(data, source(data))
    offsets = range(len(data))
    assert table.many(offsets) == [table[at] for at in offsets] == [elf.string_at(source(data), at) for at in offsets]
    with pytest.raises(InputError):
        table[len(data)]


@seeded
@given(
    st.dictionaries(names, st.sampled_from(["entry", "func", "extern", "global"]), max_size=8),
    st.sampled_from(["\n", "\r\n"]),
)
def test_ptx_gives_back_its_declarations(declared, newline):
    forms = {
        "entry": ".visible .entry {}(\n\t.param .u64 p\n)\n{{\n\tret;\n}}\n",
        "func": ".visible .func (.param .b32 r) {}()\n{{\n\tret;\n}}\n",
        "extern": ".extern .func {}\n()\n;\n",
        "global": ".visible .global .align 4 .u32 {}[3] = {{1}};\n",
    }
    text = ".version 9.0\n.target sm_90a\n" + "".join(forms[kind].format(name) for name, kind in declared.items())
    data = text.replace("\n", newline).encode()
    module = ptx.Ptx(source(data), None)
    module.require_complete()

    def of(*kinds):
        return {name for name, kind in declared.items() if kind in kinds}

    assert (detect(data), ptx.read_header(source(data))) == ("ptx", ((9, 0), 90, "a"))
    assert (module.kernels, set(module.idle_kernels)) == (of("entry"), of("entry"))
    assert (module.defined, set(module.undefined)) == (of("entry", "func", "global"), of("extern"))
    assert module.variables == dict.fromkeys(of("global"), (12, True))


@seeded
@given(st.binary(max_size=400), st.integers(0, 2**40).map(lambda n: 4 * n), st.booleans())
def test_any_bytes_decode_to_instructions_that_cover_them(code, address, fixed):
    for processor in (x86_64.PROCESSOR, aarch64.PROCESSOR):
        instructions = processor.decode(code, address)
        ends = [site + instruction.size for site, instruction in instructions.items()]
        assert list(instructions)[1:] == ends[:-1]
        assert all(end <= address + len(code) for end in ends)


@seeded
@given(st.binary(min_size=40, max_size=900), st.integers(2**20, 2**30), st.booleans())
def test_the_byte_search_rules_out_no_call(code, address, fixed):
    processor = x86_64.PROCESSOR
    calls = [(site, target) for site, kind, target in processor.references(code, address, False) if kind == CALL]
    for site, target in calls:
        instruction = processor.decode(code[site - address :], site)[site]
        if code[site - address] in (0xE8, 0xE9, 0xEB) and target < 2**32:
            for targets in ({target}, {target, *range(0, 2**30, 2**24)}):
                found = processor.candidates(code, address, targets, fixed)
                assert any(site <= place < site + instruction.size for place in found)


@seeded
@given(st.binary(max_size=400).map(forgery.padded), st.sampled_from([52, 70, 120]))
def test_removing_constant_offsets_twice_changes_no_more(code, arch):
    once = sass.without_constant_offsets(code, arch)
    assert (len(once), sass.without_constant_offsets(once, arch)) == (len(code), once)


@seeded
@given(st.binary(max_size=200), st.text(st.characters(codec="ascii"), max_size=3))
def test_a_damaged_loader_cache_gives_only_its_own_bytes(tail, name):
    data = b"glibc-ld.so.cache1.1" + tail
    assert all(path.encode("utf-8", "surrogateescape") in data for path in LdCache(data).paths(name))


@seeded
@given(st.lists(st.text("ab \t'\"$;é", max_size=8).map(lambda text: f"{text}.o"), min_size=1, max_size=5))
def test_a_quoted_line_gives_back_its_inputs(files):
    assert [given.name for given in link_command.parse([shlex.join(["g++", *files])]).inputs] == files


OPTIONS = "-l -L -lx a.o -Xlinker -Xcompiler -Xnvlink -Wl, -Wl,-z -Wl,--pop-state -z -arch -gencode = , @ cd && -o"


@seeded
@given(st.sampled_from(["nvcc", "g++", "cd", ""]), soup(*OPTIONS.split(), ""))
def test_any_link_command_is_read_or_refused(program, words):
    with suppress(UsageError):
        command = link_command.parse([program, *words])
        assert all(given.is_library or "-Wl" not in given.name for given in command.inputs)


@seeded
@given(soup("1A", "I", "E", "J", "S_", "S0_", "S1_", "S2_", "T_", "Dp", "P", "N", "i", "v", "Ss", "\n", "é"))
def test_any_name_can_be_shown(tokens):
    name = "_Z1f" + "".join(tokens)
    assert 0 < len(demangle(name)) <= demangler.LONGEST_DEMANGLED
    assert 0 < len(readable(name)) <= 72


@given(st.text(max_size=40), st.integers(1, 30))
def test_the_hash_of_a_name_is_glibcs(text, copies):
    value = 5381
    for byte in (text * copies).encode():
        value = (value * 33 + byte) % (1 << 32)
    assert gnu_hash(text * copies) == value
