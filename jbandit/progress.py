"""Progress bars that short work never shows."""

from tqdm.auto import tqdm

_QUIET_SECONDS = 2


def progress_bar(total: int, unit: str, shown: bool) -> tqdm:
    large = total > 9999
    return tqdm(total=total, unit=unit, unit_scale=large, delay=_QUIET_SECONDS, disable=not shown)
