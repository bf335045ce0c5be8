"""The examples' models beside Transformers, and the examples as programs, on the real weights."""

import json
from pathlib import Path

import classify
import generate
import numpy as np
import pretrained
import pytest
import search
from PIL import Image

import lazytensor as lt

pytestmark = pytest.mark.slow

PROMPT = "In a quiet village by the sea, an old lighthouse keeper found a letter that said"


def assert_close(found, expected):
    expected = expected.detach().numpy()
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.abs(found - expected).max() <= 1e-4 * np.abs(expected).max()


def reference(kind, name):
    import transformers

    return getattr(transformers, kind).from_pretrained(name)


def photograph(name):
    from sklearn.datasets import images

    return Path(images.__file__).with_name(name)


@pytest.fixture(scope="module")
def gpt2():
    return generate.GPT2(pretrained.Source(generate.MODEL))


@pytest.fixture(scope="module")
def their_gpt2():
    return reference("AutoModelForCausalLM", generate.MODEL).requires_grad_(False)


def test_minilm():
    texts = ["A cat.", "Crème brûlée at the café 🙂", PROMPT]
    inputs = reference("AutoTokenizer", search.MODEL)(texts, padding=True, return_tensors="pt")
    states, mask = reference("AutoModel", search.MODEL)(**inputs).last_hidden_state, inputs["attention_mask"]
    encoder = search.Encoder(pretrained.Source(search.MODEL))
    assert_close(lt.jit(encoder.states)(inputs["input_ids"].numpy(), mask.numpy() == 1), states)

    means = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    vectors, owners = search.index(encoder, texts)
    assert_close(vectors[np.argsort(owners)], means / means.norm(dim=1, keepdim=True))


def test_long_texts_are_cut_as_transformers_cuts_them():
    encoder, theirs = (
        search.Encoder(pretrained.Source(search.MODEL)),
        reference("AutoTokenizer", search.MODEL),
    )
    for count in (0, 1, 254, 255, 476, 477, 900):
        text = " ".join(str(number % 100) for number in range(count))
        expected = theirs(text, max_length=256, truncation=True, stride=32, return_overflowing_tokens=True)
        assert encoder.pieces(text) == expected["input_ids"]


def test_resnet():
    from transformers import ConvNextImageProcessorPil

    model = classify.ResNet(pretrained.Source(classify.MODEL))
    theirs = reference("AutoModelForImageClassification", classify.MODEL)
    processor = ConvNextImageProcessorPil.from_pretrained(classify.MODEL)
    wide, tall = classify.read_image(photograph("china.jpg")), classify.read_image(photograph("flower.jpg"))
    for image in (wide, tall.crop((200, 0, 501, 427))):
        pixels, expected = classify.prepare(image, model.preparation), processor(image, return_tensors="pt")
        assert_close(pixels, expected["pixel_values"])
        assert_close(model.predict(pixels), theirs(**expected).logits)


def test_gpt2_scores(gpt2, their_gpt2):
    import torch

    tokens, cache = gpt2.tokenizer.encode(PROMPT).ids, gpt2.new_cache(1)
    expected = their_gpt2(torch.tensor([tokens])).logits[0]
    for start, stop in [(0, 1), (1, 9), (9, len(tokens))]:
        assert_close(gpt2.feed(tokens[:stop], start, cache), expected[stop - 1])


def test_gpt2_greedy_text(gpt2, their_gpt2):
    tokenizer = reference("AutoTokenizer", generate.MODEL)
    inputs = tokenizer(PROMPT, return_tensors="pt")
    [expected] = their_gpt2.generate(**inputs, max_new_tokens=50, do_sample=False)
    tokens = list(generate.generate(gpt2, gpt2.tokenizer.encode(PROMPT).ids, 50))
    assert len(tokens) == 50
    assert PROMPT + "".join(generate.stream(gpt2.tokenizer, tokens)) == tokenizer.decode(expected)


def test_decoding_compiles_once(gpt2, monkeypatch):
    monkeypatch.setattr(gpt2, "step", lt.jit(lambda *arguments: gpt2.logits(*arguments)))
    tokens = generate.generate(gpt2, gpt2.tokenizer.encode("Once upon").ids, 20)
    next(tokens)
    before = lt.cache.info().compiled
    assert len(list(tokens)) == 19
    assert (gpt2.step.trace_count, lt.cache.info().compiled) == (1, before)


def test_a_full_context_forgets_its_oldest_tokens(gpt2, their_gpt2, monkeypatch):
    import torch

    monkeypatch.setattr(gpt2, "context", 16)
    tokens = gpt2.tokenizer.encode(PROMPT).ids[:15]
    found = list(generate.generate(gpt2, tokens, 4))
    for token, first in zip(found, [0, 0, 3, 3], strict=True):
        assert token == their_gpt2(torch.tensor([tokens[first:]])).logits[0, -1].argmax()
        tokens.append(token)


def test_search_as_a_program(example, tmp_path):
    long = (
        "The committee met and discussed the budget. " * 36
        + "A volcano erupted, and lava buried the town. " * 4
    )
    lines = ["The cat sleeps.", "", "A crème brûlée recipe.", " ", long, "The hill is steep.", "\u200b"]
    (tmp_path / "my notes.txt").write_bytes("\r\n".join(lines).encode("utf-16"))
    done = example("search", "my notes.txt", "--top", "1", typed="French dessert\n\nmagma eruption\n")
    assert done.returncode == 0, done.stderr
    _, dessert, _, volcano = done.stdout.splitlines()
    assert dessert.endswith("line 3: A crème brûlée recipe.")
    assert "line 5: " in volcano


def test_generate_as_a_program(example, tmp_path):
    """From a folder, whose context is cut short so that a prompt soon overflows it."""
    source = pretrained.Source(generate.MODEL)
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).symlink_to(source.file(name))
    (tmp_path / "config.json").write_text(json.dumps(source.json("config.json") | {"n_positions": 16}))
    prompt = "🙂 日本\n" * 5
    (tmp_path / "prompt.txt").write_bytes(prompt.replace("\n", "\r\n").encode("utf-8-sig"))
    done = example(
        "generate", "--file", "prompt.txt", "--model", ".", "--tokens", "7", missing="huggingface_hub"
    )
    assert done.returncode == 0, done.stderr
    assert "using its end" in done.stderr
    assert done.stdout.startswith(prompt)
    assert "\N{REPLACEMENT CHARACTER}" not in done.stdout


def test_an_empty_prompt_is_sampled_repeatably(example, gpt2):
    done = example("generate", "", "--seed", "1", "--temperature", "0.8", "--tokens", "10")
    assert done.returncode == 0, done.stderr
    tokens = list(generate.generate(gpt2, [50256], 10, generate.sampler(0.8, 50, 1)))
    assert len(tokens) == 10
    assert done.stdout == gpt2.tokenizer.decode(tokens) + "\n"


def test_classify_as_a_program(example, tmp_path):
    image, exif = Image.open(photograph("china.jpg")), Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "sideways.jpg", exif=exif, quality=95)
    image.convert("CMYK").save(tmp_path / "inks.jpg", quality=95)
    image.convert("RGBA").save(tmp_path / "clear.png")
    Image.fromarray(np.asarray(image.convert("L")) * np.uint16(257)).save(tmp_path / "deep.png")
    (tmp_path / "empty.png").touch()
    done = example("classify", "--top", "1", "sideways.jpg", "empty.png", "inks.jpg", "clear.png", "deep.png")
    assert done.returncode == 2
    assert "error: empty.png is not a picture" in done.stderr
    assert [line.split()[1] for line in done.stdout.splitlines()[1::2]] == ["palace"] * 4
