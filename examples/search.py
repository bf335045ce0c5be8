"""Find the lines of a text file that are nearest in meaning to a query, with a sentence encoder."""

import argparse
import sys
import unicodedata

import numpy as np
import pretrained

import lazytensor as lt
from lazytensor import nn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH, SHORTEST = 8, 16


class Encoder:
    """BERT, with the mean over its tokens as the meaning of a text."""

    def __init__(self, source):
        self.config = source.config("bert", hidden_act="gelu", position_embedding_type="absolute")
        if not source.json("1_Pooling/config.json", required=False).get("pooling_mode_mean_tokens", True):
            raise pretrained.Mistake(f"{source.name} does not pool by the mean, as this example does")
        trained = source.json("sentence_bert_config.json", required=False)
        self.longest = trained.get("max_seq_length") or self.config["max_position_embeddings"]
        self.tokenizer = source.tokenizer()
        self.weights = source.weights("bert.", unused=r"pooler\.|cls\.|position_ids")
        self.embed = lt.jit(self.meanings)

    def linear(self, x, name):
        return nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x, name):
        weight, bias = self.weights[f"{name}.LayerNorm.weight"], self.weights[f"{name}.LayerNorm.bias"]
        return nn.layer_norm(x, x.shape[-1:], weight, bias, self.config["layer_norm_eps"])

    def layer(self, x, mask, name):
        heads = (*mask.shape, self.config["num_attention_heads"], -1)
        q, k, v = (
            self.linear(x, f"{name}.attention.self.{part}").reshape(heads).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        seen = nn.scaled_dot_product_attention(q, k, v, attn_mask=mask[:, None, None, :])
        seen = self.linear(seen.swapaxes(1, 2).reshape(x.shape), f"{name}.attention.output.dense")
        x = self.norm(x + seen, f"{name}.attention.output")
        hidden = nn.gelu(self.linear(x, f"{name}.intermediate.dense"))
        return self.norm(x + self.linear(hidden, f"{name}.output.dense"), f"{name}.output")

    def states(self, ids, mask):
        """A vector for each token. `mask` is False at padding."""
        x = nn.embedding(ids, self.weights["embeddings.word_embeddings.weight"])
        x = x + self.weights["embeddings.token_type_embeddings.weight"][0]
        x = x + self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self.norm(x, "embeddings")
        for index in range(self.config["num_hidden_layers"]):
            x = self.layer(x, mask, f"encoder.layer.{index}")
        return x

    def meanings(self, ids, mask):
        """A unit vector for each row of tokens."""
        total = np.sum(self.states(ids, mask) * mask[..., None], axis=1)
        return total / np.sqrt(np.sum(total**2, axis=1, keepdims=True))

    def pieces(self, text):
        """A text's tokens, in overlapping pieces that fit the model. Each has the start and end marks."""
        start, *words, end = self.tokenizer.encode(text).ids
        room, overlap = self.longest - 2, self.longest // 8
        firsts = range(0, max(len(words) - overlap, 1), room - overlap)
        return [[start, *words[first : first + room], end] for first in firsts]

    def embed_padded(self, rows, batch):
        """Embed lists of tokens, padded to a power of two so that few shapes are compiled."""
        length = min(max(SHORTEST, 1 << (max(map(len, rows)) - 1).bit_length()), self.longest)
        ids = np.zeros((batch, length), np.int64)
        for padded, row in zip(ids, rows, strict=False):
            padded[: len(row)] = row
        counts = np.array([len(row) for row in rows] + [1] * (batch - len(rows)))
        return self.embed(ids, np.arange(length) < counts[:, None])[: len(rows)]


def index(encoder, texts):
    """Vectors, and the text that each is from. A text too long for the model gets one for each piece."""
    from tqdm import tqdm

    pieces = [(piece, at) for at, text in enumerate(texts) for piece in encoder.pieces(text)]
    rows, owners = zip(*sorted(pieces, key=lambda piece: len(piece[0])), strict=True)
    starts = tqdm(range(0, len(rows), BATCH), "Embedding", unit="batch", leave=False, disable=None)
    return np.concatenate([encoder.embed_padded(rows[i : i + BATCH], BATCH) for i in starts]), np.array(
        owners
    )


def nearest(encoder, vectors, owners, query, count):
    """The best texts' indices and cosines. A long text counts as its best piece."""
    [wanted] = encoder.embed_padded(encoder.pieces(query)[:1], 1)
    scores = np.full(owners.max() + 1, -np.inf)
    np.maximum.at(scores, owners, vectors @ wanted)
    return [(at, scores[at]) for at in np.argsort(-scores, kind="stable")[:count]]


def is_blank(text):
    """Whether nothing shows. Text pasted from the web has lines with only a zero-width space."""
    return all(unicodedata.category(letter) in ("Zs", "Cc", "Cf") for letter in text)


def read_lines(path, encoding=None):
    """The lines that are not blank, by their numbers."""
    texts = (" ".join(line.split()) for line in pretrained.read_text(path, encoding).split("\n"))
    if lines := {number: text for number, text in enumerate(texts, 1) if not is_blank(text)}:
        return lines
    raise pretrained.Mistake(f"{path} has no text to search")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", help="a text file with a passage on each line, or - for standard input")
    add("queries", nargs="*", metavar="query", help="what to look for (default: each line that you type)")
    add("--top", type=pretrained.positive, default=5, help="lines to show for each query (%(default)s)")
    add("--encoding", help="the file's encoding (default: UTF-8, UTF-16 or Windows-1252, as it looks)")
    add("--model", default=MODEL, help="a BERT encoder's name on the hub, or its folder (%(default)s)")
    options = parser.parse_intermixed_args()
    if not all(map(str.strip, options.queries)) or (options.file == "-" and not options.queries):
        raise pretrained.Mistake("give a query with some words in it")

    lines = read_lines(options.file, options.encoding)
    encoder = Encoder(pretrained.Source(options.model))
    pretrained.note(f"Embedding {len(lines):,} lines")
    vectors, owners = index(encoder, lines.values())
    if not options.queries:
        pretrained.note("Type a query on each line; Ctrl-D ends")
    numbers = list(lines)
    for query in filter(None, map(str.strip, options.queries or sys.stdin)):
        query = pretrained.legible(query)
        print(query)
        for at, score in nearest(encoder, vectors, owners, query, options.top):
            line = lines[numbers[at]]
            print(f"{score:7.3f}  line {numbers[at]}: {line[:200]}{'...' * (len(line) > 200)}", flush=True)


if __name__ == "__main__":
    pretrained.run(main)
