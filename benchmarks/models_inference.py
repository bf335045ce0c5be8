"""The pretrained models. Each function loads one for an engine, and gives a call that returns its answer.

An engine's process imports that engine alone, so that its memory is its own.
"""

import importlib
import itertools
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.engines import OURS

MINILM, MINILM_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
GPT2, RESNET = "openai-community/gpt2", "microsoft/resnet-50"
PROMPT, LONGEST = 32, 128  # GPT-2 is timed at the positions between these


def ours(example, model, name):
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    module = importlib.import_module(example)
    return getattr(module, model)(module.pretrained.Source(name))


def theirs(model, name, **options):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    return getattr(transformers, model).from_pretrained(name, dtype=torch.float32, **options).eval()


def inferring(fn, engine):
    import torch

    # Inductor does not take every tensor that inference mode makes.
    return torch.no_grad()(torch.compile(fn)) if engine == "inductor" else torch.inference_mode()(fn)


def session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def minilm(shape, engine, folder):
    """Every token's last state, which is what the ONNX file gives."""
    ids = np.random.default_rng(0).integers(1000, 30000, shape)
    mask = np.ones(shape, bool)
    if engine == OURS:
        import lazytensor as lt

        states = lt.jit(ours("search", "Encoder", MINILM).states)
        return lambda: states(ids, mask)
    inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}
    if engine == "onnx":
        from huggingface_hub import hf_hub_download

        runtime = session(hf_hub_download(MINILM_ONNX, "onnx/model.onnx"))
        return lambda: runtime.run(None, inputs)[0]
    import torch

    model = inferring(
        theirs("AutoModel", MINILM, attn_implementation="sdpa", add_pooling_layer=False), engine
    )
    inputs = {name: torch.from_numpy(array) for name, array in inputs.items()}
    return lambda: model(**inputs).last_hidden_state.numpy()


def gpt2(engine, folder):
    """The scores after one more token. The first call reads the prompt too."""
    tokens = np.random.default_rng(0).integers(0, 50000, LONGEST).tolist()
    if engine == OURS:
        model = ours("generate", "GPT2", GPT2)
        cache = model.new_cache(LONGEST)

        def feed(start, stop):
            return model.feed(tokens[:stop], start, cache)
    else:
        import torch
        from transformers import DynamicCache

        model = inferring(theirs("AutoModelForCausalLM", GPT2, attn_implementation="sdpa"), engine)
        cache = DynamicCache()

        def feed(start, stop):
            if extra := cache.get_seq_length() - start:
                cache.crop(-extra)
            ids = torch.tensor([tokens[start:stop]])
            return model(ids, cache, use_cache=True, logits_to_keep=1).logits[0, -1].numpy()

    def steps():
        feed(0, PROMPT)
        for position in itertools.cycle(range(PROMPT, LONGEST)):
            yield feed(position, position + 1)

    return steps().__next__


def picture():
    return np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)


def export_resnet(folder):
    import torch

    model = theirs("AutoModelForImageClassification", RESNET)
    unfinished = folder / "resnet-50.part"
    torch.onnx.export(model, (torch.from_numpy(picture()),), unfinished, input_names=["pixels"], dynamo=False)
    unfinished.replace(folder / "resnet-50.onnx")


def resnet(engine, folder):
    pixels = picture()
    if engine == OURS:
        model = ours("classify", "ResNet", RESNET)
        return lambda: model.predict(pixels)
    if engine == "onnx":
        runtime = session(folder / "resnet-50.onnx")
        return lambda: runtime.run(None, {"pixels": pixels})[0]
    import torch

    # Which layout is faster depends on the processor, so PyTorch gets a turn with each.
    layout = torch.channels_last if engine == "torch-nhwc" else torch.contiguous_format
    model = inferring(theirs("AutoModelForImageClassification", RESNET).to(memory_format=layout), engine)
    pixels = torch.from_numpy(pixels).contiguous(memory_format=layout)
    return lambda: model(pixels).logits.numpy()
