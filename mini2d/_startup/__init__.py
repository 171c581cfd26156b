"""Compiling every kernel ahead of its first use."""


def pyinstaller_hook_folders() -> list[str]:
    """PyInstaller calls this through an entry point."""
    return list(__path__)
