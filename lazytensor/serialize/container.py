"""The envelope: a zip archive that says its format first and ends with a checksum of all that is before."""

import contextlib
import errno
import functools
import hashlib
import os
import re
import stat
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from typing import BinaryIO

from lazytensor import system
from lazytensor.errors import user_line
from lazytensor.serialize.records import Refused, check

FORMAT = 2

_MEMBERS = ("lazytensor", "program.json", "arrays.bin")
_SEAL, _DIGITS = b"lazytensor sha256 ", 64
_ZIP, _NAME_AT = b"PK\x03\x04", 30  # a zip member's header starts so, and has its name there
_HEAD = re.compile(rb"PK\x03\x04.{26}lazytensorformat ([1-9]\d{0,8})\n", re.DOTALL)
_HEAD_BYTES = 64
_ENDING_BYTES = 1 << 20  # far more than the archive's directory and comment take
_BLOCK = 1 << 20


def write(path: str, text: bytes, arrays: bytes) -> None:
    try:
        with _replacing(path) as file:
            pack(file, text, arrays)
    except OSError as error:
        reason = f"{user_line()}: cannot save, so nothing was changed: {error.strerror or error}"
        raise OSError(error.errno, reason, path) from None


def pack(file: BinaryIO, text: bytes, arrays: bytes) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _SEAL + b"0" * _DIGITS
        for name, contents in zip(_MEMBERS, (b"format %d\n" % FORMAT, text, arrays), strict=True):
            member = zipfile.ZipInfo(name)  # dated 1980, so that equal programs give equal files
            member.create_system, member.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, contents)
    file.write(_digest(file, file.seek(-_DIGITS, os.SEEK_END)))


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of what `path` leads to, once all of it is on the disk."""
    if not os.path.basename(path):
        raise OSError(errno.EISDIR, "the path must end in a file's name")
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL, "it is not a regular file")
    if old and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only")
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".lazytensor-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with open(descriptor, "w+b") as file:
            if old:
                system.copy_permissions(old, descriptor)
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def read(path: str) -> tuple[bytes, bytes]:
    """The JSON text and the arrays' bytes. A damaged file may be huge, so it is checked in blocks."""
    with open(path, "rb") as file:
        if file.seekable():
            return _unpack(file)
        with tempfile.TemporaryFile() as copy:

            def fetch(offset: int, count: int) -> bytes:
                while (missing := offset + count - copy.seek(0, os.SEEK_END)) > 0:
                    if not copy.write(file.read(min(missing, _BLOCK))):
                        break
                return _part(copy, offset, count)

            if _HEAD.match(fetch(0, _HEAD_BYTES)):  # a pipe may be endless
                fetch(_members_end(fetch), _ENDING_BYTES + 1)
            return _unpack(copy)


def _part(file: BinaryIO, offset: int, count: int) -> bytes:
    if offset >= file.seek(0, os.SEEK_END):
        return b""
    file.seek(offset)
    return file.read(count)


def _members_end(fetch: Callable[[int, int], bytes]) -> int:
    """Where the members end, by their own headers."""
    end = 0
    for _ in _MEMBERS:
        header = fetch(end, _NAME_AT)
        if len(header) < _NAME_AT or not header.startswith(_ZIP):
            break
        size, name, extra = struct.unpack("<18xI4xHH", header)
        if size == 2**32 - 1:  # zip64 has it in the extra field
            size = int.from_bytes(fetch(end + _NAME_AT + name + 12, 8), "little")
        end += _NAME_AT + name + extra + size
    return end


def _digest(file: BinaryIO, count: int) -> bytes:
    """The checksum of the first `count` bytes."""
    file.seek(0)
    digest = hashlib.sha256()
    while block := file.read(min(_BLOCK, count - file.tell())):
        digest.update(block)
    return digest.hexdigest().encode()


def _unpack(file: BinaryIO) -> tuple[bytes, bytes]:
    file.seek(0)
    start = file.read(_HEAD_BYTES)
    length = file.seek(0, os.SEEK_END)
    ending = _part(file, max(0, length - _ENDING_BYTES), _ENDING_BYTES)
    is_sealed = ending[:-_DIGITS].endswith(_SEAL)
    if (head := _HEAD.match(start)) is None:
        raise _headless(start, is_sealed)
    spare = length - _members_end(functools.partial(_part, file))
    is_plausible = length <= _ENDING_BYTES or (is_sealed and 0 < spare <= _ENDING_BYTES)
    is_intact = is_plausible and _digest(file, max(0, length - _DIGITS)) == ending[-_DIGITS:]
    if (version := int(head[1])) > FORMAT:
        doubt = "" if is_intact else ". Its checksum does not match, so it may also have been altered"
        reason = f"it has format {version}, and this release reads up to {FORMAT}. Upgrade lazytensor{doubt}"
        raise Refused(reason, "is from a newer lazytensor")
    if not is_intact:
        raise _altered() if spare > _ENDING_BYTES or _has_ending(ending) else _truncated()
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            check(tuple(archive.namelist()) == _MEMBERS, f"its members must be {', '.join(_MEMBERS)}")
            for member in members:
                is_stored = member.compress_type == zipfile.ZIP_STORED and not member.flag_bits & 1
                check(is_stored, f"{member.filename} is compressed or encrypted")
                fits = member.file_size == member.compress_size <= length
                check(fits, f"{member.filename} claims more bytes than it has")
                check(0 <= member.header_offset < length, f"{member.filename} starts outside the file")
            return archive.read(members[1]), archive.read(members[2])
    except (zipfile.BadZipFile, EOFError, NotImplementedError, OverflowError, ValueError) as error:
        raise Refused(f"its zip archive is broken ({error})") from None


def _has_ending(contents: bytes) -> bool:
    """Whether the file reaches the end of its archive, though that may be changed or have more after it."""
    if 0 <= (seal := contents.rfind(_SEAL)) <= len(contents) - len(_SEAL) - _DIGITS:
        return True
    end = contents.rfind(b"PK\x05\x06")  # zip's last record, whose 22 bytes end with the comment's length
    comment = int.from_bytes(contents[end + 20 : end + 22], "little")
    return seal < 0 <= end and end + 22 + comment <= len(contents)


def _headless(head: bytes, is_sealed: bool) -> Refused:
    if is_sealed:
        return _altered()
    is_short = len(head) < _HEAD_BYTES
    if is_short and _ZIP.startswith(head[:4]) and b"lazytensorformat ".startswith(head[_NAME_AT:][:17]):
        return _truncated()
    return Refused("lt.load reads only what Program.save has written", "is not a lazytensor file")


def _altered() -> Refused:
    return Refused("its checksum does not match. Copy or save it again", "has been altered or damaged")


def _truncated() -> Refused:
    return Refused("its end is missing. Copy or save it again", "is truncated")
