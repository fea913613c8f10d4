"""Becomes the __main__.py of deepscale-tokenize, which is a zip archive of this folder's package."""

from deepscale_tokenize.command import main

main("@PROJECT_VERSION@")  # filled in by CMake
