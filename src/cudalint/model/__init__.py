"""What the linker, the loader, the runtime and the driver will do. Nothing here knows wording."""
