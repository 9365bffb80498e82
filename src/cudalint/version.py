__version__ = "0.2.0"
TOOL = {"name": "cudalint", "version": __version__}
"""How every JSON document names its maker."""
