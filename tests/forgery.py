"""Builds files that no toolkit would."""

import struct

from cudalint.formats import elf, fatbin
from cudalint.formats.source import Source

PTX, CUBIN, CONCATENATED = 1, 2, 256
LZ4, ZSTD = 0x2000, 0x8000
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")


def padded(data):
    return data + bytes(-len(data) % 8)


def image(stored, kind=CUBIN, flags=0, size=0, arch=90):
    """`size` is what a compressed image claims to unpack to."""
    exact = len(stored) if flags & (LZ4 | ZSTD) else 0
    fields = (kind, 0x101, 64, len(padded(stored)), exact, 0, 0, 9, arch, 0, 0, flags | 0x11, 0, size)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields) + padded(stored)


def container(*images):
    return fatbin.MAGIC + struct.pack("<Q", sum(map(len, images))) + b"".join(images)


def member(name, data):
    return b"%-48b%-10d`\n" % (name, len(data)) + data + b"\n" * (len(data) % 2)


class Forged:
    """An ELF file whose sections can be replaced. New contents go at its end."""

    def __init__(self, path):
        self.data = bytearray(path.read_bytes())
        self.file = elf.Elf(Source(bytes(self.data), path.name))
        self.sections = list(self.file.sections)

    def number(self, name):
        return self.file.number_of[self.file.by_name[name]]

    def contents(self, name):
        return self.file.data(self.file.by_name[name])

    def replace(self, name, contents):
        self.data += bytes(-len(self.data) % 8)
        number = self.number(name)
        self.sections[number] = self.sections[number]._replace(offset=len(self.data), size=len(contents))
        self.data += contents
        return self

    def extend(self, name, more):
        """Returns where the addition starts in the section."""
        self.replace(name, self.contents(name) + more)
        return len(self.contents(name))

    def repeat(self, name, times):
        self.sections += [self.sections[self.number(name)]] * times
        return self

    def __bytes__(self):
        data = bytearray(padded(self.data))
        struct.pack_into("<Q", data, 40, len(data))
        struct.pack_into("<H", data, 60, len(self.sections))
        return bytes(data) + b"".join(SECTION.pack(*section) for section in self.sections)


def doubling_name(levels):
    """Each parameter holds the one before it twice: f(A<int>, A<A<int>, A<int>>, ...)."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    references = (f"S{digits[n // 36] * (n > 35)}{digits[n % 36]}_" for n in range(levels))
    return "_Z1f1AIiE" + "".join(f"S_I{reference * 2}E" for reference in references)
