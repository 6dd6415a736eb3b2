"""cameo/tokenizer.h through ctypes, and how its results are compared with those of `tokenizers`."""

import contextlib
import ctypes
import weakref
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_int, c_int8, c_int64, c_size_t
from ctypes import c_void_p as handle


class Options(ctypes.Structure):
    def __init__(self, **fields):
        super().__init__(struct_size=type(self).end_.offset, **fields)


class EncodeOptions(Options):
    _fields_ = (
        ("struct_size", c_size_t),
        ("lengths", POINTER(c_size_t)),
        ("second_lengths", POINTER(c_size_t)),
        ("no_special_tokens", c_bool),
        ("as_plain_text", c_bool),
        ("max_length", c_int64),
        ("truncate", c_int),
        ("truncate_left", c_bool),
        ("pad_to", c_int64),
        ("pad_multiple", c_int64),
        ("pad_left", c_bool),
        ("pad_token", c_char_p),
        ("end_", c_char),
    )


class DecodeOptions(Options):
    _fields_ = (
        ("struct_size", c_size_t),
        ("keep_special_tokens", c_bool),
        ("length", POINTER(c_size_t)),
        ("end_", c_char),
    )


class Encoding(ctypes.Structure):
    _fields_ = (
        ("count", c_int64),
        ("ids", POINTER(c_int64)),
        ("type_ids", POINTER(c_int64)),
        ("attention_mask", POINTER(c_int64)),
        ("offsets", POINTER(c_size_t)),
        ("sources", POINTER(c_int8)),
    )


class Scope(ctypes.Structure):
    _fields_ = (("private", ctypes.c_uint64 * 8),)


SIGNATURES = {
    "scope_begin": (Scope,),
    "scope_end": (c_int, Scope),
    "last_error": (c_char_p,),
    "retain": (handle, handle),
    "release": (None, handle),
    "tokenizer_open": (handle, c_char_p),
    "vocabulary_size": (c_int64, handle),
    "vocabulary": (POINTER(c_char_p), handle),
    "encode_with": (POINTER(Encoding), handle, c_char_p, c_char_p, handle),
    "decode_with": (handle, handle, handle, c_int64, handle),
    "text_stream_new_with": (handle, handle, handle),
    "text_stream_add": (handle, handle, handle, c_int64),
    "text_stream_flush": (handle, handle),
}


def in_characters(text, offsets):
    """Byte offsets as indices of the string. One inside a character has none."""
    if len(text) == len(encoded := text.encode()):
        return offsets
    starts = [at for at, byte in enumerate(encoded) if byte & 0xC0 != 0x80] + [len(encoded)]
    index = {at: i for i, at in enumerate(starts)}
    return [index[at] for at in offsets]


class Tokenizer:
    def __init__(self, library, path):
        self.c = ctypes.CDLL(str(library))
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(self.c, "cm_" + name)
            function.restype, function.argtypes = result, arguments
        with self.scope():
            self.handle = self.c.cm_retain(self.c.cm_tokenizer_open(str(path).encode()))
        weakref.finalize(self, self.c.cm_release, self.handle)

    @contextlib.contextmanager
    def scope(self):
        scope = self.c.cm_scope_begin()
        try:
            yield
        finally:
            if self.c.cm_scope_end(scope):
                raise RuntimeError(self.c.cm_last_error().decode())

    def vocabulary(self):
        tokens = self.c.cm_vocabulary(self.handle)[: self.c.cm_vocabulary_size(self.handle)]
        return [token.decode() for token in tokens]

    def encode(self, text, second=None, **fields):
        """In the form of `fields_of`."""
        first, other = text.encode(), None if second is None else second.encode()
        lengths = [ctypes.pointer(c_size_t(len(each or b""))) for each in (first, other)]
        options = EncodeOptions(lengths=lengths[0], second_lengths=lengths[1], **fields)
        with self.scope():
            found = self.c.cm_encode_with(self.handle, first, other, byref(options)).contents
            count = found.count
            ids, types, mask = (
                found.ids[:count],
                found.type_ids[:count],
                found.attention_mask[:count],
            )
            sources, ends = found.sources[:count], found.offsets[: 2 * count]
        offsets = [(0, 0)] * count
        for side, source in enumerate([text, second or ""]):
            places = [i for i in range(count) if sources[i] == side]
            indices = in_characters(source, [ends[2 * i + end] for i in places for end in (0, 1)])
            for i, span in zip(places, zip(indices[::2], indices[1::2], strict=True), strict=True):
                offsets[i] = span
        put_in = [int(source < 0) for source in sources]
        return {"ids": ids, "types": types, "mask": mask, "put in": put_in, "offsets": offsets}

    def decode(self, ids, keep=False, streams=False):
        length, array = c_size_t(), (c_int64 * len(ids))(*ids)
        options = DecodeOptions(keep_special_tokens=keep, length=ctypes.pointer(length))

        def text(address):
            return ctypes.string_at(address, length.value).decode()

        with self.scope():
            if not streams:
                return text(self.c.cm_decode_with(self.handle, array, len(ids), byref(options)))
            stream = self.c.cm_text_stream_new_with(self.handle, byref(options))
            pieces = [
                text(self.c.cm_text_stream_add(stream, byref(array, 8 * i), 1))
                for i in range(len(ids))
            ]
            return "".join(pieces) + text(self.c.cm_text_stream_flush(stream))


def fields_of(encoding):
    return {
        "ids": encoding.ids,
        "types": encoding.type_ids,
        "mask": encoding.attention_mask,
        "put in": encoding.special_tokens_mask,
        "offsets": encoding.offsets,
    }


def require_equal(what, given, found, expected):
    if found != expected:
        raise AssertionError(f"{what} of {given!a}: {found!a}, where tokenizers gives {expected!a}")


def compare(ours, theirs, lines):
    """Every tenth line also makes a pair, and is streamed. Returns the number of tokens."""
    tokens = 0
    for number, line in enumerate(lines):
        is_tenth = number % 10 == 0
        for texts in [(line, lines[number - 1])] * is_tenth + [(line,)]:
            found, expected = ours.encode(*texts), fields_of(theirs.encode(*texts))
            for name in expected:
                require_equal(name, texts, found[name], expected[name])
        ids, keep = found["ids"], number % 3 == 0
        text = theirs.decode(ids, skip_special_tokens=not keep)
        require_equal("the text", ids, ours.decode(ids, keep), text)
        if is_tenth:
            require_equal("the stream", ids, ours.decode(ids, keep, streams=True), text)
        tokens += len(ids)
    return tokens
