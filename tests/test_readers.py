"""Hold the readers against cuobjdump and pyelftools, on what each toolkit, compiler and linker makes."""

import re
import shutil
import subprocess
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile

import cudalint
from cudalint.binary import open_binary
from cudalint.formats.source import close_files
from tests.conftest import lacking
from tools import toolkits

KERNELS = """
__constant__ int first[4], used_constant[4], scalar, idle_constant[4];
__device__ int used_global, idle_global;
__global__ void plain(int* out) { *out = used_constant[2] + first[*out] + scalar; }
static __global__ void internal(int* out) { *out = used_global++; }
extern "C" __global__ void c_name(int* out) { *out = 3; }
namespace { __global__ void unnamed(int* out) { *out = 4; } }
template <int N> __global__ void generic(int* out) { *out = N; }
__global__ void nothing(int* out) {}
__global__ void only_traps() { asm("trap;"); }
void run(int* out) {
  plain<<<1, 1>>>(out); internal<<<1, 1>>>(out); c_name<<<1, 1>>>(out); unnamed<<<1, 1>>>(out);
  generic<1><<<1, 1>>>(out); generic<2><<<1, 1>>>(out); nothing<<<1, 1>>>(out); only_traps<<<1, 1>>>();
}
"""
KERNEL_COUNT = 8
VARIABLES = {"first", "used_constant", "scalar", "idle_constant", "used_global", "idle_global"}
HEADER = "__global__ void fill(int* out) { *out = 1; }\n"
SOURCES = {
    "k.cu": KERNELS,
    "other.cu": "__global__ void other(int* out) { *out = 9; }\nvoid go() { other<<<1, 1>>>(0); }\n",
    "main.cpp": "void run(int*); void go(); int main() { run(0); go(); }\n",
    "foo.cu": HEADER + "void foo(int* out) { fill<<<1, 1>>>(out); }\n",
    "main.cu": HEADER + "void foo(int*); int main() { fill<<<1, 1>>>(0); foo(0); }\n",
}
PIC = "-Xcompiler -fPIC"
UNHIDE = "-static-global-template-stub=false -device-entity-has-hidden-visibility=false"
CUOBJDUMP_KINDS = {"elf": "cubin", "ptx": "ptx", "nvvm": "lto"}


@pytest.fixture(autouse=True)
def _release_files():
    yield
    close_files()


def read(path):
    return open_binary(str(path), path.name)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def needs(*programs):
    for program in programs:
        shutil.which(program) or lacking(program)


def gencode(*codes):
    return " ".join(f"-gencode arch=compute_{code.partition('_')[2]},code={code}" for code in codes)


@pytest.fixture
def dump(cuobjdump):
    """Release 13.5 refuses old cubins, and 12.9 does not know the newest."""
    return lambda toolkit, *words: output(cuobjdump("12.9" if toolkit < "13" else "13.5"), *words)


def images_of(binary):
    return Counter((i.kind, f"{i.arch}{i.suffix}") for unit in binary.fatbins for i in unit.images)


def images_in(listing):
    found = re.findall(r"Fatbin (elf|ptx|nvvm) code:\s+=+\s+arch = sm_(\w+)", listing)
    return Counter((CUOBJDUMP_KINDS[kind], arch) for kind, arch in found)


def entries_in(listing):
    return Counter(re.findall(r"ENTRY\s+(\S+)", listing))


def cubin_kernels(binary):
    """By the symbol table, which the quick look at the section names must agree with."""
    kernels = Counter()
    for unit in binary.fatbins:
        for image in (image for image in unit.images if image.kind == "cubin"):
            assert unit.kernels_in(image) == set(unit.code(image).kernels)
            kernels.update(unit.kernels_in(image))
    return kernels


def assert_registers_its_kernels(path, count):
    binary = read(path)
    units = [unit for unit in binary.fatbins if unit.role != "linked" and not unit.is_device_runtime]
    for unit in units:
        assert set(unit.registration.kernels) == set(unit.code(unit.sample).kernels), path.name
    assert sum(len(unit.registration.kernels) for unit in units) == count, path.name
    assert {name for unit in units for name in unit.registration.variables} >= VARIABLES, path.name
    return binary


def assert_stubs_are_right(path):
    """The symbol table, which registrations are read without, names each stub as its kernel."""
    module = read(path)
    for address, (copy,) in module.stubs.items():
        word = re.search(r"plain|internal|c_name|unnamed|generic|nothing|only_traps|other", copy.name)
        assert word is None or any(word[0] in symbol.name for symbol in module.elf.symbols.at(address)), copy


IMAGE_BUILDS = [
    ("11.8", gencode("sm_52", "sm_80", "compute_80"), {"none", "lz4"}),
    ("11.8", "-arch=sm_70 -Xfatbin -compress-all", {"lz4"}),
    ("11.8", "-arch=sm_80 -dc -G", {"lz4"}),
    ("11.8", gencode("lto_80") + " -dc", {"lz4"}),
    ("12.0", gencode("sm_90a", "sm_90", "compute_90a"), {"none", "lz4"}),
    ("12.9", gencode("sm_60", "sm_90a", "sm_100f", "sm_120a", "compute_100f"), {"none", "lz4"}),
    ("12.9", gencode("sm_80", "sm_120") + " --compress-mode=size", {"zstd"}),
    ("13.0", gencode("sm_75", "sm_103f", "compute_120a"), {"none", "zstd"}),
    ("13.0", "-arch=sm_90 --compress-mode=none", {"none"}),
    ("13.0", "-arch=sm_90 --compress-mode=speed -Xfatbin -compress-all", {"lz4"}),
    ("13.0", "-arch=sm_100 -G", {"zstd"}),
    ("13.0", "-arch=sm_90 -dc " + gencode("lto_90"), {"zstd", "unknown"}),
    ("13.2", gencode("sm_110", "sm_121a", "compute_75") + " -lineinfo -Xfatbin -compress-all", {"zstd"}),
    ("13.5", gencode("sm_80", "sm_90a", "sm_100f", "sm_120", "compute_80", "compute_90") + " --concat", {"zstd"}),
    ("13.5", gencode("sm_80", "sm_86") + " --concat -G", {"zstd"}),
]


@pytest.mark.parametrize(
    ("toolkit", "flags", "codecs"), IMAGE_BUILDS, ids=[f"{toolkit} {flags[-40:]}" for toolkit, flags, _ in IMAGE_BUILDS]
)
def test_images_and_kernels_equal_cuobjdumps(make, dump, toolkit, flags, codecs):
    folder = make(f"nvcc {flags} {PIC} -c k.cu -o k.o && g++ -shared k.o -o libk.so", SOURCES, toolkit)
    for path in (folder / "k.o", folder / "libk.so"):
        binary = read(path)
        (unit,) = binary.fatbins
        assert images_of(binary) == images_in(dump(toolkit, "-all", path)) != {}
        assert cubin_kernels(binary) == entries_in(dump(toolkit, "-all", "-symbols", path))
        assert {image.stream.codec for image in unit.images} == codecs
        assert {image.debug for image in unit.images} == {"-G" in flags}
        assert any(image.concatenated for image in unit.images) == ("--concat" in flags)
        assert unit.role == ("relocatable" if "-dc" in flags else "whole")
        assert len(unit.kernels) == KERNEL_COUNT
        for image in unit.readable_images:
            assert set(unit.code(image).kernels) == set(unit.kernels)
            assert unit.code(image).debug == ("-G" in flags)
            assert unit.code(image).toolkit == tuple(map(int, toolkit.split(".")))


@pytest.mark.parametrize("toolkit", ["11.8", "12.9", "13.0"])
def test_a_device_link_is_read_with_its_inputs(built, dump, toolkit):
    path = built("missing-device-link", "nvcc-link", toolkit) / "liba.so"
    library = read(path)
    assert images_of(library) == images_in(dump(toolkit, "-all", path))
    (linked,) = library.loaded_fatbins
    assert linked.role == "linked"
    assert [set(unit.kernels) for unit in linked.inputs if unit.kernels] == [{"_Z8kernel_aPi"}]


def assert_tables_equal_pyelftools(path):
    ours = read(path).elf
    with path.open("rb") as stream:
        theirs = ELFFile(stream)
        sections = list(theirs.iter_sections())
        assert [(ours.name_of(s), s.address, s.offset, s.size, s.flags) for s in ours.sections] == [
            (s.name, s["sh_addr"], s["sh_offset"], s["sh_size"], s["sh_flags"]) for s in sections
        ]
        symbols = list(theirs.get_section_by_name(".symtab").iter_symbols())
        assert [(s.name, s.value, s.size, s.defined) for s in map(ours.symbols.__getitem__, range(len(symbols)))] == [
            (s.name, s["st_value"], s["st_size"], s["st_shndx"] != "SHN_UNDEF") for s in symbols
        ]
        assert ours.symbols.count == len(symbols)
        for number, section in enumerate(sections):
            if section["sh_type"] == "SHT_RELA":
                assert list(map(tuple, ours.relocations(ours[number]))) == [
                    (r["r_offset"], r["r_info_type"], r["r_info_sym"], r["r_addend"])
                    for r in section.iter_relocations()
                ]
        if theirs.get_section_by_name(".dynamic"):
            assert_dynamic_tables_equal(read(path).dynamic, theirs)


def assert_dynamic_tables_equal(ours, theirs):
    section = theirs.get_section_by_name
    assert ours.needed == [tag.needed for tag in section(".dynamic").iter_tags("DT_NEEDED")]
    versions = {}
    for library, wanted in section(".gnu.version_r").iter_versions():
        versions |= {version["vna_other"]: (version.name, library.name) for version in wanted}
    for version, names in section(".gnu.version_d").iter_versions() if section(".gnu.version_d") else ():
        versions[version["vd_ndx"]] = (next(names).name, "")
    for number, symbol in list(enumerate(section(".dynsym").iter_symbols()))[1:]:
        index = section(".gnu.version").get_symbol(number)["ndx"]
        version = ours.version(number)
        assert (version.name, version.library) == versions.get(index, ("", ""))
        if symbol["st_shndx"] == "SHN_UNDEF":
            assert ours.imports[symbol.name] == number
        elif symbol["st_info"]["bind"] != "STB_LOCAL":
            assert ours.exported(symbol.name).value == symbol["st_value"]
    assert ours.got_entries | ours.copies == {
        relocation["r_offset"]: relocation["r_info_sym"]
        for table in theirs.iter_sections("SHT_RELA")
        for relocation in table.iter_relocations()
        if relocation["r_info_sym"]
    }


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_elf_tables_equal_pyelftools(make, linker):
    needs(f"ld.{linker}")
    link = f"g++ -fuse-ld={linker}"
    folder = make(
        f"""nvcc {UNHIDE} {PIC} -c k.cu other.cu
        {link} -shared k.o other.o -lcudart -Wl,--version-script=all.map -o libk.so
        {link} -shared k.o -lcudart -Wl,--hash-style=sysv -o libsysv.so
        {link} -no-pie main.cpp -L. -lk -Wl,--allow-shlib-undefined -o main""",
        SOURCES | {"all.map": "OLD { global: c_name; }; NEW { global: _Z*; } OLD;"},
    )
    for name in ("k.o", "libk.so", "libsysv.so", "main"):
        assert_tables_equal_pyelftools(folder / name)


def test_an_object_with_more_sections_than_its_header_can_count(make):
    functions = "".join(f'.section .text.f{n},"ax"\n.globl f{n}\nf{n}: ret\n' for n in range(66_000))
    folder = make("gcc -c many.s && nvcc -c k.cu && ld -r many.o k.o -o all.o", SOURCES | {"many.s": functions})
    file = assert_registers_its_kernels(folder / "all.o", KERNEL_COUNT)
    assert file.elf.name_of(file.elf[file.definitions["f65999"].section]) == ".text.f65999"


@pytest.mark.parametrize("options", ["rcs", "rcS", "rcsT"])
def test_archives_hold_what_ar_lists(built, make, dump, options):
    objects = built("missing-device-link", "dlink")
    folder = make(
        f"""mkdir out objects && cp {objects}/a.o objects
        cp {objects}/b.o objects/a_long_name_for_a_member.o
        printf odd > objects/note && ar {options} out/lib.a objects/note objects/*.o"""
    )
    archive = read(folder / "out/lib.a")
    listed = [line.rpartition("/")[2] for line in output("ar", "t", folder / "out/lib.a").split()[1:]]
    assert [re.split("[/()]", member.name)[-2] for member in archive.members] == listed
    assert archive.kernels == {"_Z8kernel_aPi", "_Z8kernel_bPi"}
    assert images_of(archive) == sum((images_in(dump("13.0", objects / o)) for o in ("a.o", "b.o")), Counter())


def test_a_thin_archive_reads_the_archives_that_it_holds(built, make):
    objects = built("missing-device-link", "dlink")
    folder = make(f"cp {objects}/[ab].o . && ar rcs inner.a b.o && ar rcsT outer.a a.o inner.a")
    archive = read(folder / "outer.a")
    assert archive.kernels == {"_Z8kernel_aPi", "_Z8kernel_bPi"}
    assert archive.unreadable_members == []


def test_a_thin_archive_is_found_through_a_link(built, make):
    objects = built("missing-device-link", "dlink")
    folder = make(f"mkdir real && cp {objects}/a.o real && ar rcsT real/thin.a real/a.o && ln -s real linked")
    assert read(folder / "linked/thin.a").kernels == {"_Z8kernel_aPi"}


@pytest.mark.parametrize(
    ("toolkit", "arch"), [("11.8", "52"), ("12.0", "90a"), ("12.9", "100a"), ("13.0", "90a"), ("13.5", "120f")]
)
def test_bare_device_files(make, dump, toolkit, arch):
    nvcc = f"nvcc {gencode(f'sm_{arch}')}"
    folder = make(
        f"nvcc -arch=compute_{arch} -ptx k.cu && {nvcc} -cubin k.ptx && {nvcc} -fatbin k.ptx", SOURCES, toolkit
    )
    (folder / "windows.ptx").write_bytes((folder / "k.ptx").read_bytes().replace(b"\n", b"\r\n"))
    kernels = set(entries_in(dump(toolkit, "-symbols", folder / "k.cubin")))
    assert len(kernels) == KERNEL_COUNT
    for name, kind in [("k.ptx", "ptx"), ("windows.ptx", "ptx"), ("k.cubin", "cubin"), ("k.fatbin", "cubin")]:
        binary = read(folder / name)
        assert (binary.kind, images_of(binary)) == (name.partition(".")[2], {(kind, arch): 1})
        assert binary.kernels == kernels


HOST_FLAGS = [
    ("11.8", "-O0"),
    ("11.8", "-O3"),
    ("12.0", "-O2"),
    ("12.9", "-Os"),
    ("12.9", "-O2,-fno-plt"),
    ("13.0", "-O0"),
    ("13.0", "-O1"),
    ("13.0", "-O2,-fstack-protector-all,-D_FORTIFY_SOURCE=2,-fcf-protection=full,-fstack-clash-protection"),
    ("13.0", "-O2,-ffunction-sections,-fdata-sections,-fvisibility=hidden"),
    ("13.0", "-O2,-fno-asynchronous-unwind-tables,-fno-exceptions"),
    ("13.0", "-O1,-fsanitize=address"),
    ("13.0", "-O0,--coverage"),
    ("13.0", "-O2,-mcmodel=medium"),
    ("13.2", "-Og,-g"),
    ("13.5", "-O3"),
]


@pytest.mark.parametrize(("toolkit", "flags"), HOST_FLAGS)
@pytest.mark.slow
def test_registered_kernels_equal_the_cubins(make, toolkit, flags):
    needs("ld.gold", "ld.lld")
    compile = f"nvcc -arch=sm_80 -Xcompiler {flags} -c"
    extra = " ".join(flag for flag in flags.split(",") if flag in ("-fsanitize=address", "--coverage"))
    links = {
        "bfd.so": "-shared pic.o other.o -lcudart",
        "gold.so": "-shared pic.o other.o -lcudart_static -fuse-ld=gold -Wl,--icf=safe",
        "lld.so": "-shared pic.o other.o -lcudart -fuse-ld=lld -Wl,-z,now,--gc-sections",
        "relr.so": "-shared pic.o other.o -lcudart_static -Wl,-z,pack-relative-relocs,-Bsymbolic",
        "pie": "main.o pic.o other.o -pie -lcudart_static -fuse-ld=lld",
        "bfd-fixed": "main.o fixed.o other.o -no-pie -lcudart_static -Wl,--gc-sections",
        "gold-fixed": "main.o fixed.o other.o -no-pie -lcudart -fuse-ld=gold",
        "lld-fixed": "main.o pic.o other.o -no-pie -lcudart -fuse-ld=lld",
    }
    lines = [
        f"{compile} {PIC} {UNHIDE * (toolkit == '13.0')} k.cu -o pic.o",
        f"{compile} -Xcompiler -fno-pie k.cu -o fixed.o",
        f"{compile} {PIC} other.cu && g++ -c main.cpp",
        *(f"g++ {extra} {words} -o {name} && strip {name} -o {name}.stripped" for name, words in links.items()),
    ]
    folder = make("\n".join(lines), SOURCES, toolkit)
    for name in ("pic.o", "fixed.o"):
        assert_registers_its_kernels(folder / name, KERNEL_COUNT)
    for name, words in links.items():
        full = assert_registers_its_kernels(folder / name, KERNEL_COUNT + 1)
        assert_stubs_are_right(folder / name)
        stripped = read(folder / f"{name}.stripped")
        assert [unit.registration[:2] for unit in stripped.fatbins] == [u.registration[:2] for u in full.fatbins]
        assert stripped.has_static_runtime == full.has_static_runtime == ("_static" in words)
        if "_static" in words:
            assert stripped.runtime_version == tuple(map(int, toolkit.split(".")))


@pytest.mark.parametrize("toolkit", toolkits.VERSIONS)
def test_the_shared_runtime_tells_its_version(toolkit):
    runtime = read((toolkits.find(toolkit) or lacking(f"nvcc {toolkit}")).cudart)
    assert (runtime.is_shared_runtime, runtime.has_static_runtime) == (True, False)
    assert runtime.runtime_version == tuple(map(int, toolkit.split(".")))


@pytest.mark.parametrize("flags", ["", "-dc"])
@pytest.mark.parametrize(
    ("toolkit", "archs"),
    [
        ("11.8", "52 60 61 70 75 80 86 90"),
        ("12.9", "52 70 89 90 100 120"),
        ("13.0", "75 80 90 100 103 110 120 121"),
        ("13.5", "75 90 100 120"),
    ],
)
def test_empty_kernels_and_used_variables(make, toolkit, archs, flags):
    oldest = archs.split()[0]
    codes = ",".join(f"sm_{arch}" for arch in archs.split())
    folder = make(f"nvcc -arch=compute_{oldest} -code={codes},compute_{oldest} {flags} -c k.cu", SOURCES, toolkit)
    (unit,) = read(folder / "k.o").fatbins
    assert len(unit.readable_images) == len(archs.split()) + 1
    for image in unit.readable_images:
        code = unit.code(image)
        assert set(code.idle_kernels) == {"_Z7nothingPi", "_Z10only_trapsv"}, image.target
        assert set(code.variables) >= VARIABLES
        used = {name for name in VARIABLES if code.uses(name)}
        # An array that a register indexes from the start of the bank could be any array.
        assert used - {"idle_constant"} == VARIABLES - {"idle_constant", "idle_global"}, image.target


def test_registrations_are_read_in_the_large_code_model(make):
    """Its wrapper lies at the end of `.data`, which the compiler's start-up code names too."""
    folder = make(
        f"nvcc {UNHIDE} {PIC},-O2,-mcmodel=large -c k.cu && g++ -shared k.o -lcudart_static -o libk.so", SOURCES
    )
    assert len(read(folder / "k.o").kernels) == KERNEL_COUNT
    assert [len(fatbin.registration.kernels) for fatbin in read(folder / "libk.so").fatbins] == [KERNEL_COUNT]


def test_host_code_that_cannot_be_followed_does_not_pass_as_clean(make):
    link = "objcopy -R .init_array k.o && g++ -shared k.o -lcudart_static -o libk.so"
    folder = make(f"nvcc {UNHIDE} {PIC} -c k.cu && {link}", SOURCES)
    assert len(read(folder / "libk.so").kernels) == KERNEL_COUNT
    report = cudalint.check(folder / "libk.so")
    assert report.ok
    assert ["cannot follow how it registers" in skipped.reason for skipped in report.skipped] == [True]


def levels(folder, rule, *names):
    report = cudalint.check([folder / name for name in names])
    assert report.unreadable == []
    return [finding.severity for finding in report.findings if finding.rule == rule]


# Unlike GCC, clang inlines an exported stub, and then no call crosses to the other runtime.
@pytest.mark.parametrize(("level", "severity"), [("-O0", "error"), ("-O2", "warning")])
def test_clang(make, level, severity):
    needs("clang++")
    # clang wants the layout of NVIDIA's installer, which Debian's packages do not have.
    clang = f"clang++ --cuda-path=cuda --cuda-gpu-arch=sm_80 -Wno-unknown-cuda-version {level} -fPIC -c"
    folder = make(
        f"""usr=$CUDA_HOME/root/usr && mkdir -p cuda/nvvm
        ln -s $usr/bin $CUDA_HOME/include $CUDA_HOME/lib64 cuda
        ln -s $usr/lib/nvidia-cuda-toolkit/libdevice cuda/nvvm
        {clang} k.cu foo.cu main.cu
        g++ -shared k.o -lcudart_static -o libk.so
        g++ -shared foo.o -lcudart_static -o libfoo.so
        g++ -shared foo.o -lcudart_static -Wl,-Bsymbolic,-soname,libfoo.so -o libfixed.so
        g++ main.o -L. -lfoo -lcudart_static -o main""",
        SOURCES,
        "11.8",
    )
    assert_registers_its_kernels(folder / "k.o", KERNEL_COUNT)
    assert_registers_its_kernels(folder / "libk.so", KERNEL_COUNT)
    assert_stubs_are_right(folder / "libk.so")
    assert levels(folder, "duplicate-kernel", "libfoo.so", "main") == [severity]
    assert "error" not in levels(folder, "duplicate-kernel", "libfixed.so", "main")


ARM_ENTRIES = """
    __cudaRegisterFatBinary __cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaInitModule
    __cudaRegisterFunction __cudaRegisterVar __cudaPushCallConfiguration __cudaPopCallConfiguration
    __cudaGetKernel __cudaLaunchKernel cudaLaunchKernel
"""
# No AArch64 runtime comes with the toolkits. This one has what tells a static runtime: it opens the driver.
ARM_RUNTIME = """
#include <dlfcn.h>
#include <sys/mman.h>
#define ENTRY(name) __attribute__((visibility("hidden"))) long name() { return start(__LINE__); }
static __attribute__((noinline)) long start(int n) { return shm_open("/cudart.shm.", n, 0) + !dlopen("", n); }
""" + "".join(f"ENTRY({name})\n" for name in ARM_ENTRIES.split())


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-Os", "-O2,-mbranch-protection=standard", "-O2,-fno-plt"])
def test_aarch64(make, flags):
    needs("aarch64-linux-gnu-g++")
    nvcc = toolkits.find().bin.joinpath("nvcc").read_text()
    real = re.search(r"/\S+/nvcc", nvcc)[0]
    compile = f"{real} -ccbin aarch64-linux-gnu-g++ -I$CUDA_HOME/include {UNHIDE} -Xcompiler {flags} -c"
    folder = make(
        f"""{compile} {PIC} k.cu foo.cu && {compile} main.cu
        aarch64-linux-gnu-gcc -O2 -fPIC -c runtime.c
        link="aarch64-linux-gnu-g++"
        $link -shared k.o runtime.o -o libk.so && $link -shared k.o -o libdynamic.so
        $link -shared foo.o runtime.o -o libfoo.so
        $link -shared foo.o runtime.o -Wl,-Bsymbolic,-soname,libfoo.so -o libfixed.so
        $link main.o runtime.o -L. -lfoo -o main && $link main.o runtime.o -no-pie -s -L. -lfoo -o fixed""",
        SOURCES | {"runtime.c": ARM_RUNTIME},
    )
    assert len(read(folder / "k.o").kernels) == KERNEL_COUNT
    for name in ("libk.so", "libdynamic.so"):
        assert_registers_its_kernels(folder / name, KERNEL_COUNT)
        assert_tables_equal_pyelftools(folder / name)
    assert_stubs_are_right(folder / "libk.so")
    for program in ("main", "fixed"):
        assert levels(folder, "duplicate-kernel", "libfoo.so", program) == ["error"]
        assert "error" not in levels(folder, "duplicate-kernel", "libfixed.so", program)


def test_a_string_table_that_is_too_large_to_keep_gives_the_same_names(built, monkeypatch):
    def names():
        table = read(built("duplicate-kernel", "plain") / "main").elf.symbols
        return table.names(range(table.count)), table.names([5, 9]), table[table.count - 1]

    kept = names()
    monkeypatch.setattr("cudalint.formats.elf._LARGEST_KEPT_STRINGS", 0)
    assert names() == kept
