"""MkDocs hooks: list the public names in the API reference, and bring in linked files from outside docs/."""

import importlib
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
# A link from a page of docs/ to a file elsewhere in the repository.
OUTWARD_LINK = re.compile(r"\]\(\.\./([^)#]+)")
PUBLIC_NAMES = re.compile(r"^<!-- public names of (\S+) -->$", re.MULTILINE)
REPEATED_DEFAULT = re.compile(r", default:\s*<code>.*?</code>\s*", re.DOTALL)


def on_files(files, config):
    pages = "".join(page.content_string for page in files.documentation_pages())
    for path in {"CHANGELOG.md", *OUTWARD_LINK.findall(pages)}:
        files.append(File.generated(config, path, abs_src_path=str(ROOT / path)))
    return files


def _reference(marker):
    """A mkdocstrings block for each name in the module's `__all__`."""
    module = marker[1]
    names = sorted(importlib.import_module(module).__all__, key=str.lower)
    return "\n\n".join(f"::: {module}.{name}" for name in names)


def on_page_markdown(markdown, **_):
    # On the site, the pages of docs/ lie beside the files of the repository's root.
    markdown = OUTWARD_LINK.sub(r"](\1", markdown).replace("](docs/", "](")
    return PUBLIC_NAMES.sub(_reference, markdown)


def on_page_content(html, **_):
    # mkdocstrings gives every name of an entry such as "layer, mask" the first one's default.
    # The signature above the entry has the right ones.
    return REPEATED_DEFAULT.sub("", html)
