"""Bounds on what a file may claim. Each is far above any real binary; past one, the file is refused."""

MIB = 1 << 20

IMAGE_BYTES = 1024 * MIB
"""One device image, unpacked."""
TABLE_BYTES = 1024 * MIB
"""One section, or any other piece that is read whole."""
EXPANSION = 1000
"""How many times its own size the images of a file may unpack to, once past IMAGE_BYTES."""
SECTIONS = 2_000_000
IMAGES = 1_000_000
"""Device images in one section."""
ARCHIVE_MEMBERS = 200_000
NAME_BYTES = 1 * MIB
RESPONSE_FILES = 1000
"""Response files that one link command may open, nested ones included."""
