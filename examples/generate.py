"""Continue a text with GPT-2, printing each word as it comes."""

import argparse
import time

import numpy as np
import pretrained

import lazytensor as lt
from lazytensor import nn

MODEL = "openai-community/gpt2"
CHUNK = 8  # a product with more rows would keep a second, packed copy of the weights
SHORTEST_CACHE = 128


class GPT2:
    """A decoder whose keys and values stay in NumPy arrays, which each step writes to in place."""

    def __init__(self, source):
        self.config = source.config(
            "gpt2",
            activation_function="gelu_new",
            scale_attn_weights=True,
            scale_attn_by_inverse_layer_idx=False,
        )
        self.context, self.heads = self.config["n_positions"], self.config["n_head"]
        self.tokenizer = source.tokenizer()
        self.weights = source.weights("transformer.", unused=r"\.attn\.(masked_)?bias")
        self.step = lt.jit(self.logits)

    def new_cache(self, tokens):
        """Keys and values for each layer, with room for a power of two of tokens."""
        length = min(max(SHORTEST_CACHE, 1 << (tokens - 1).bit_length()), self.context)
        shape = (self.heads, length, self.config["n_embd"] // self.heads)
        return [[np.zeros(shape, np.float32) for _ in "kv"] for _ in range(self.config["n_layer"])]

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, x, name):
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, x.shape[-1:], weight, bias, self.config["layer_norm_epsilon"])

    def attention(self, x, positions, keys, values, name):
        q, k, v = self.linear(x, f"{name}.c_attn").reshape(len(x), 3, self.heads, -1).transpose(1, 2, 0, 3)
        keys[:, positions] = k
        values[:, positions] = v
        earlier = lt.arange(keys.shape[1]) <= positions[:, None]
        seen = nn.scaled_dot_product_attention(q, keys, values, attn_mask=earlier)
        return self.linear(seen.swapaxes(0, 1).reshape(x.shape), f"{name}.c_proj")

    def logits(self, ids, start, cache):
        """Scores for the token after `ids`, which join the cache from the position `start` on."""
        positions = start + lt.arange(len(ids))
        x = nn.embedding(ids, self.weights["wte.weight"]) + nn.embedding(
            positions, self.weights["wpe.weight"]
        )
        for index, (keys, values) in enumerate(cache):
            name = f"h.{index}"
            x = x + self.attention(self.norm(x, f"{name}.ln_1"), positions, keys, values, f"{name}.attn")
            hidden = nn.gelu(
                self.linear(self.norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc"), approximate="tanh"
            )
            x = x + self.linear(hidden, f"{name}.mlp.c_proj")
        head = self.weights.get("lm_head.weight", self.weights["wte.weight"])
        return nn.linear(self.norm(x[-1:], "ln_f"), head)[0]

    def feed(self, tokens, start, cache):
        """Scores for the token after `tokens`, of which the cache holds those before `start`."""
        while start < len(tokens):
            count = CHUNK if start + CHUNK <= len(tokens) else 1
            # A NumPy integer is a run-time value, where a Python one would be compiled in.
            logits = self.step(np.array(tokens[start : start + count], np.int64), np.int64(start), cache)
            start += count
        return logits


def generate(model, prompt, count, choose=np.argmax):
    """Yield up to `count` tokens. When the context is full, the oldest are forgotten."""
    tokens, cached = list(prompt) or [model.config["bos_token_id"]], 0
    cache = model.new_cache(len(tokens) + count)
    for left in range(count, 0, -1):
        if len(tokens) > model.context:
            tokens, cached = tokens[-max(model.context - left, model.context // 2) :], 0
        token = int(choose(model.feed(tokens, cached, cache)))
        if token == model.config["eos_token_id"]:
            return
        yield token
        cached = len(tokens)
        tokens.append(token)


def sampler(temperature, top_k, seed):
    """A function that draws a token from the `top_k` best scores."""
    rng = np.random.default_rng(seed)

    def choose(logits):
        best = np.argpartition(-logits, min(top_k, len(logits)) - 1)[:top_k]
        return best[np.argmax(logits[best] + temperature * rng.gumbel(size=len(best)))]

    return choose


def stream(tokenizer, tokens):
    """Yield the text of tokens as they come, holding back a character until it has all its bytes."""
    held = []
    for token in tokens:
        held.append(token)
        if not (text := tokenizer.decode(held)).endswith("\N{REPLACEMENT CHARACTER}"):
            yield text
            held.clear()
    yield tokenizer.decode(held).rstrip("\N{REPLACEMENT CHARACTER}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="*", help="the text to continue (default: none, so that the model starts afresh)")
    add("--file", help="read the prompt from this file, or from standard input for -")
    add("--encoding", help="the file's encoding (default: UTF-8, UTF-16 or Windows-1252, as it looks)")
    add("--tokens", type=pretrained.positive, default=50, help="the most tokens to add (%(default)s)")
    add("--temperature", type=float, help="sample at this temperature (default: take the likeliest token)")
    add("--top-k", type=pretrained.positive, help="sample among this many tokens (50)")
    add("--seed", type=int, help="sample, the same way each time")
    add("--model", default=MODEL, help="a GPT-2's name on the hub, or its folder (%(default)s)")
    options = parser.parse_intermixed_args()
    if options.file and options.prompt:
        raise pretrained.Mistake("give a prompt or --file, not both")
    temperature = 1 if options.temperature is None else options.temperature
    if not 0 <= temperature < np.inf or (options.seed or 0) < 0:
        raise pretrained.Mistake("--temperature and --seed must be finite and not negative")
    greedy = options.temperature is options.top_k is options.seed is None
    choose = np.argmax if greedy else sampler(temperature, options.top_k or 50, options.seed)

    text = pretrained.legible(" ".join(options.prompt))
    if options.file:
        text = pretrained.read_text(options.file, options.encoding).rstrip()
    model = GPT2(pretrained.Source(options.model))
    prompt = model.tokenizer.encode(text).ids
    if len(prompt) > model.context:
        pretrained.note(
            f"The prompt has {len(prompt):,} tokens and the model sees {model.context:,}: using its end"
        )

    pretrained.note("Generating")
    print(text, end="", flush=True)
    start = time.perf_counter()
    for piece in stream(model.tokenizer, generate(model, prompt, options.tokens, choose)):
        print(piece, end="", flush=True)
    print(flush=True)
    pretrained.note(f"Done in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    pretrained.run(main)
