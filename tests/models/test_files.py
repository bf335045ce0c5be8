"""The examples read text and pictures as people save them."""

import codecs
import json
import types

import classify
import generate
import numpy as np
import pretrained
import pytest
import search
from PIL import Image

TEXT = "A crème brûlée at the café.\n\n  It costs €5, “they” say.\n \t\nThe end"
LINES = {1: "A crème brûlée at the café.", 3: "It costs €5, “they” say.", 5: "The end"}
RAMP = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)
GREY = np.dstack([RAMP] * 3)
COLOURS = np.dstack([RAMP, RAMP[::-1], 255 - RAMP])


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "text").write_bytes(data)
        return tmp_path / "text"

    return save


@pytest.fixture
def reread(tmp_path):
    def save_and_read(image, suffix="png", **options):
        image.save(tmp_path / f"picture.{suffix}", **options)
        return np.asarray(classify.read_image(tmp_path / f"picture.{suffix}"))

    return save_and_read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_lines_keep_their_text_and_numbers(saved, encoding, newline):
    assert search.read_lines(saved(TEXT.replace("\n", newline).encode(encoding))) == LINES


def test_lines_of_invisible_characters_are_blank(saved):
    assert search.read_lines(saved("\u200b\none\n\u200e \xad\n🙂\n\x1a".encode())) == {2: "one", 4: "🙂"}


def test_big_endian_utf16(saved):
    assert search.read_lines(saved(codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"))) == LINES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["", "é", "naïve", "日本語 🙂", "→ ★★★ ±§¶ ├──┤", "\x1b[1m$%^&*\x1b[0m é", "Ünï ÀÉÎÕÜ"]
)
def test_unicode_is_never_taken_for_something_else(saved, text, encoding):
    assert pretrained.read_text(saved(text.encode(encoding))) == text


@pytest.mark.parametrize("text", ["café", "it\u2019s £5", TEXT])
def test_a_guess_is_announced(saved, text, capsys):
    assert pretrained.read_text(saved(text.encode("cp1252"))) == text
    assert "--encoding" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text, encoding", [("Привет, мир", "cp1251"), ("猫です", "shift_jis"), ("Hi", "utf-16-le")]
)
def test_a_named_encoding(saved, text, encoding):
    assert pretrained.read_text(saved(text.encode(encoding)), encoding) == text


@pytest.mark.parametrize(
    "data, encoding, message",
    [
        (b"", None, "no text"),
        (codecs.BOM_UTF8 + b"\r\n \r\n", None, "no text"),
        (bytes(range(256)), None, "--encoding"),
        (b"some\0words", None, "NUL"),
        (b"caf\xe9", "utf-8", "not text in utf-8"),
        (b"text", "klingon", "unknown encoding"),
    ],
)
def test_what_is_not_text_is_refused(saved, data, encoding, message):
    with pytest.raises(pretrained.Mistake, match=message):
        search.read_lines(saved(data), encoding)


def test_a_tokenizer_neither_pads_nor_truncates_whatever_its_file_says(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    described = json.loads(tokenizer.to_str())
    described["truncation"] = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    described["padding"] = {"strategy": {"Fixed": 8}, "direction": "Right", "pad_to_multiple_of": None}
    described["padding"] |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "?"}
    (tmp_path / "tokenizer.json").write_text(json.dumps(described), "utf-8-sig")
    assert pretrained.Source(tmp_path).tokenizer().encode("b a c b").ids == [2, 1, 0, 2]


def test_streaming_keeps_characters_whole():
    tokenizer = types.SimpleNamespace(decode=lambda ids: bytes(ids).decode(errors="replace"))
    ids = list("é 日🙂".encode())
    assert list(generate.stream(tokenizer, ids)) == ["é", " ", "日", "🙂", ""]
    assert "".join(generate.stream(tokenizer, ids[:-1])) == "é 日"


def test_sampling_follows_the_softmax_of_the_best_scores():
    choose, logits = generate.sampler(2.0, 3, seed=0), np.log([1, 9, 0.5, 36])
    shares = np.bincount([choose(logits) for _ in range(5000)]) / 5000
    np.testing.assert_allclose(shares, [0.1, 0.3, 0, 0.6], atol=0.025)
    assert shares[2] == 0
    assert generate.sampler(0, 99, seed=0)(logits) == 3


def test_grey_pictures_of_any_depth(reread):
    np.testing.assert_array_equal(reread(Image.fromarray(RAMP)), GREY)
    np.testing.assert_array_equal(reread(Image.fromarray(RAMP > 100)), (GREY > 100) * 255)
    for suffix in ("png", "tiff", "pgm"):
        np.testing.assert_array_equal(reread(Image.fromarray(RAMP * np.uint16(257)), suffix), GREY)
    np.testing.assert_array_equal(reread(Image.fromarray(RAMP / np.float32(255)), "tiff"), GREY)


def test_palettes_and_inks(reread):
    image = Image.fromarray(COLOURS)
    np.testing.assert_array_equal(reread(image.quantize(), "gif"), COLOURS)
    np.testing.assert_array_equal(reread(image.convert("CMYK"), "tiff"), COLOURS)
    orange = Image.new("CMYK", (8, 8), (0, 128, 255, 0))
    np.testing.assert_allclose(reread(orange, "jpg", quality=100)[0, 0], [255, 127, 0], atol=2)


def test_what_is_transparent_is_white(reread):
    alpha = np.where(RAMP == 0, 0, 255).astype(np.uint8)
    expected = np.where(GREY == 0, 255, GREY)
    np.testing.assert_array_equal(reread(Image.fromarray(np.dstack([GREY, alpha]))), expected)
    np.testing.assert_array_equal(reread(Image.fromarray(np.dstack([RAMP, alpha]))), expected)
    for image in (Image.fromarray(RAMP).convert("P"), Image.fromarray(RAMP * np.uint16(257))):
        np.testing.assert_array_equal(reread(image, transparency=0), expected)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_a_picture_taken_sideways_is_turned(reread, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation: a quarter turn clockwise shows it upright
    np.testing.assert_array_equal(reread(Image.fromarray(np.rot90(COLOURS)), suffix, exif=exif), COLOURS)


@pytest.mark.parametrize("size", [(1, 1), (1, 30_000), (5000, 3)])
def test_pictures_of_any_shape_are_prepared(size):
    preparation = {"size": {"shortest_edge": 224}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    pixels = classify.prepare(Image.new("RGB", size, "red"), preparation)
    assert pixels.shape == (1, 3, 224, 224)
    assert (pixels[0].T == [2, -2, -2]).all()


def test_a_picture_cut_short_is_refused(tmp_path):
    Image.effect_noise((64, 64), 50).save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(pretrained.Mistake, match="truncated"):
        classify.read_image(path)
