"""From ids to file names that stay inside the output folder, and never meet."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator

# Also the dots that would hide a file, end a folder's name or let a folder pass for one of our
# files, and the names of Windows's devices.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f<>:"\\|?*%~\ud800-\udfff]|(?<![^/])\.|[. ](?=/)|\.(?=(?:npy|textgrid)/)'
    r"|(?<![^/])(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)).|^/|/\Z|(?<=/)/",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[\w-]{5,61}", re.ASCII)
_MOST_BYTES = 200


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def _tag(name: str) -> str:
    return "~" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]


def file_name(name: str) -> str:
    """The id itself where that is safe, with subfolders at its slashes; otherwise percent-encoded.

    >>> file_name("anna/001"), file_name("../x")
    ('anna/001', '%2E%2E/x')
    """
    if _PLAIN.fullmatch(name):
        return name
    safe = _UNSAFE.sub(_escaped, name)
    if not 0 < len(safe.encode()) <= _MOST_BYTES:
        start = safe.replace("/", "_").encode()[: _MOST_BYTES - 20]
        return start.decode(errors="ignore") + _tag(name)
    return safe


def file_names(names: Iterable[str], folds_case: bool) -> Iterator[str]:
    """For different ids, on a file system that may take `a` and `A` for the same name."""
    taken = set()
    for name in names:
        safe = file_name(name)
        if folds_case:
            folded = unicodedata.normalize("NFD", safe.casefold())
            safe += _tag(name) if folded in taken else ""
            taken.add(folded)
        yield safe
