"""What passes between `formats` and the module of one format."""

from dataclasses import dataclass, field


class Source:
    """What a file held, as its own format needs it to write the file back."""

    points = 0  # how many it had
    lost: tuple[str, ...] = ()  # what of it no format writes

    @property
    def extras(self) -> list[str]:
        """Name what of it a `Cloud` does not hold, and another format therefore loses."""
        return []


@dataclass
class Request:
    """How to write one file."""

    suffix: str
    text: bool = False  # in a format that may be either
    note: str = ""  # one line of ASCII, for a format that has room for it
    faithful: bool = False  # the cloud has as many points as when it was read, so its source's faces and rows hold
    dropped: list[str] = field(default_factory=list)  # the writer adds what the file cannot hold
