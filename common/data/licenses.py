"""What the gated data sets' licenses let us show. A file's name tells, whatever datamodule reads it."""

import re
from enum import IntEnum
from pathlib import PurePath

PUBLISHABLE = 122, 212, 340, 344, 393, 395, 421, 527, 594, 610  # FaceScape's subjects who may be pictured
PEOPLE = "boxer", "longdress", "loot", "redandblack", "soldier", "thaidancer"
FRAME = re.compile(rf"({'|'.join(PEOPLE)})_(viewdep_)?vox(\d+)(?:_(\d+))?", re.IGNORECASE)  # of 8i
EXPRESSION = re.compile(  # of FaceScape
    r"\d\d?_(neutral|smile|mouth_(stretch|left|right)|anger|jaw_(left|right|forward)|dimpler|chin_raiser"
    r"|lip_(puckerer|funneler|roll)|sadness|grin|cheek_blowing|eye_closed|brow_(raiser|lower))",
    re.IGNORECASE,
)
_HOUSTON = re.compile(r"(?<!\d)27[1-5]\d{3}_(3289689|3290290)(?!\d)")  # GRSS 2018's tiles, and patches of them


class Public(IntEnum):
    """What of a sample may go into an upload or a report."""

    NOTHING = 0
    PICTURES = 1
    POINTS = 2  # and pictures


def subject(path: PurePath) -> int | None:
    """Return whose face a FaceScape file holds."""
    folder = path.parent.parent if path.parent.name.lower() == "models_reg" else path.parent
    return int(folder.name) if EXPRESSION.fullmatch(path.stem) and folder.name.isdecimal() else None


def public(path: PurePath) -> Public:
    if EXPRESSION.match(path.stem):
        return Public.PICTURES if subject(path) in PUBLISHABLE else Public.NOTHING
    return Public.NOTHING if FRAME.search(path.stem) or _HOUSTON.search(path.stem) else Public.POINTS
