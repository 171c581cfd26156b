"""Has PyInstaller pack the compiled kernels, and the source files that show them to be up to date."""

from PyInstaller.utils.hooks import collect_data_files

datas = collect_data_files("mini2d", include_py_files=True, includes=["kernels", "**/*.py"])
