"""Bounds on what a file may claim. Each is far above any real binary; past one, the file is refused."""

MIB = 1 << 20

IMAGE_BYTES = 1024 * MIB
"""One device image, unpacked."""
TABLE_BYTES = 1024 * MIB
"""One section, or any other piece that is read whole."""
ALL_IMAGE_BYTES = 4096 * MIB
EXPANSION = 200
"""The images of one file may unpack to ALL_IMAGE_BYTES, or to this many times the file's size if that is more."""
SECTIONS = 2_000_000
IMAGES = 1_000_000
"""Device images in one section."""
ARCHIVE_MEMBERS = 200_000
NAME_BYTES = 1 * MIB
RESPONSE_FILES = 1000
"""Response files that one link command may open, nested ones included."""
