"""The progress bar of the commands that take a while."""

import contextlib


class Progress(contextlib.AbstractContextManager["Progress"]):
    """A bar on standard error, which is wiped at the end."""

    def __init__(self, title: str) -> None:
        from tqdm import tqdm

        self._bar = tqdm(desc=title, total=1, leave=False, bar_format="{l_bar}{bar:20}| {elapsed}{postfix}")

    def show(self, share: float, note: str) -> None:
        self._bar.n = min(share, 1)
        self._bar.set_postfix_str(note)

    def __exit__(self, *error: object) -> None:
        self._bar.close()
