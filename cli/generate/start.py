"""Becomes the __main__.py of deepscale-generate, which is a zip archive of this folder's package."""

from deepscale_generate.command import main

main("@PROJECT_VERSION@")  # filled in by CMake
