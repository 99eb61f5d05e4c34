"""How much the readers take on, so that a damaged or hostile file cannot exhaust time or memory."""

MAX_BYTES = 4 * 2**30  # of one file or archive, unpacked; Kaggle's train.csv has 0.1 GiB
MAX_GZIP_GROWTH = 200  # digits grow about tenfold
SMALL_BYTES = 2**28  # any .gz may grow to this
MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 10_000_000
MAX_COLUMNS = 300_000
MAX_TEXT_LENGTH = 255  # of a label or id
MAX_PICTURE_PIXELS = 80_000_000


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise ValueError(f"it is over the limit of {limit:,} {unit}")
