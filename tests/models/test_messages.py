"""A mistake gets one line that says what to change. Nothing here uses the network."""

import http.server
import json
import threading

import numpy as np
import pretrained
import pytest
from safetensors.numpy import save_file


def only_line(done):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    [line] = [line for line in done.stderr.splitlines() if not line.startswith("Downloading ")]
    assert line.startswith("error: ")
    return line


@pytest.mark.parametrize("name", ["search", "generate", "classify"])
def test_help_needs_no_extra(example, name):
    done = example(name, "--help", missing=" ".join(pretrained.EXTRA))
    assert done.returncode == 0, done.stderr
    assert "--model" in done.stdout


@pytest.mark.parametrize(
    "arguments, missing", [(["generate"], "huggingface_hub"), (["classify", "a.png"], "PIL")]
)
def test_a_missing_extra_is_named(example, arguments, missing):
    assert "pip install '.[models]'" in only_line(example(*arguments, missing=missing))


def test_offline_with_an_empty_cache(example, tmp_path):
    done = example("generate", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "cannot download config.json of openai-community/gpt2" in only_line(done)


def test_a_lost_connection_is_not_taken_for_an_absent_file(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    source, commit = pretrained.Source("some/model"), "a" * 40
    with pytest.raises(pretrained.Mistake, match=r"cannot download pooling\.json"):
        source.json("pooling.json", required=False)
    for name, text in (("refs/main", commit), (f".no_exist/{commit}/pooling.json", "")):
        (path := tmp_path / "models--some--model" / name).parent.mkdir(parents=True)
        path.write_text(text)
    assert source.json("pooling.json", required=False) == {}


@pytest.mark.parametrize("status", [403, 404])
@pytest.mark.slow
def test_a_hub_that_refuses(example, tmp_path, status):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(status)

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "*",
        }
        done = example("generate", HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path), HF_TOKEN="", **hub)
        server.shutdown()
    line = only_line(done)
    assert str(status) in line
    assert "give --model a folder" in line


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["search", "absent.txt", "cats"], "cannot read absent.txt"),
        (["search", "absent.txt", " "], "give a query"),
        (["classify", __file__], "not a picture"),
        (["generate", "--model", "./absent"], "./absent is not a folder"),
        (["generate", "--model", __file__], "is not a folder"),
        (["generate", "--model", "no--such"], "check the name"),
        (["generate", "--model", "."], "has no config.json"),
        (["generate", "--temperature", "-1"], "not negative"),
    ],
)
@pytest.mark.slow
def test_wrong_arguments(example, arguments, message):
    assert message in only_line(example(*arguments))


@pytest.mark.parametrize(
    "config, message",
    [
        ("{", "cannot read"),
        ("{}", "has no 'model_type'"),
        (json.dumps({"model_type": "t5"}), "has model_type 't5'"),
        (json.dumps({"model_type": "bert", "hidden_act": "relu"}), "has hidden_act 'relu'"),
    ],
)
def test_another_kind_of_model(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(pretrained.Mistake, match=message):
        pretrained.Source(tmp_path).config("bert", hidden_act="gelu")


def test_files_that_are_not_what_they_are_named(tmp_path):
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).write_text("what a clone without Git LFS leaves")
    source = pretrained.Source(tmp_path)
    with pytest.raises(pretrained.Mistake, match=r"cannot read .*model\.safetensors"):
        source.weights("", unused="spare")
    with pytest.raises(pretrained.Mistake, match=r"cannot read .*tokenizer\.json"):
        source.tokenizer()


def test_weights_are_float32_and_an_absent_one_is_named(tmp_path):
    save_file({"bert.w": np.float16([1, 2]), "spare": np.ones(1)}, tmp_path / "model.safetensors")
    weights = pretrained.Source(tmp_path).weights("bert.", unused="spare")
    assert (weights["w"].dtype, weights["w"].tolist()) == (np.float32, [1, 2])
    with pytest.raises(pretrained.Mistake, match="has no 'spare'"):
        weights["spare"]
