import numpy as np
import pytest

import lazytensor as lt


def contractions(a, b, c, v):
    return [
        np.einsum("ii", b),
        np.einsum("ii->i", b),
        np.einsum("ba", a),
        np.einsum("ijj->ji", c),
        np.einsum("ij,jk", a, b),
        np.einsum("ij, kj -> ki", a, b),
        np.einsum("i,j->ji", v, a[:, 0]),
        np.einsum("bij,bkj->kbi", c, c),
        np.einsum("bij,bji->b", c, c),
        np.einsum("...j,jk->...k", c, b),
        np.einsum("i...,i...->...", c, a),
        np.einsum("...ii->...i", c),
        np.einsum("i,ij,j", v, b, v),
        np.einsum("bi,bij,jk,kl->bl", a, c, b, b),
        np.einsum("ij,jk->ik", a[:, :1], b),
        np.einsum("ij,ij->ij", a[:1], a[:, :1]),
        np.einsum(",ij->j", 2.0, a),
        np.einsum("Za,aB", a, b),
        np.einsum(a, [0, 30], b, [30, 2]),
        np.einsum(c, [..., 1], v, [1], [...]),
        np.einsum("ij,jk,kl", a, b, b, optimize=["einsum_path", (1, 2), (0, 1)]),
    ]


@pytest.fixture
def arrays(normal):
    return normal(2, 3), normal(3, 3), normal(2, 3, 3), normal(3)


def test_values(agree, arrays):
    agree(contractions, *arrays)


@pytest.mark.slow
def test_gradients(slopes_agree, arrays):
    slopes_agree(contractions, *arrays)


def test_dtypes_and_empty_axes(agree, normal):
    def results(small, flags, z):
        return [
            np.einsum("ij,kj", small, small),
            np.einsum("ij->j", small),
            np.einsum("ij,kj", flags, flags),
            np.einsum("ij,ij->i", flags, flags),
            np.einsum("ij,kj", small, small, dtype=np.float32),
            np.einsum("ij,kj", z, small),
            np.einsum("ij,kj", small[:, :0], small[:, :0]),
            np.einsum("ij,kj,kl", small[:0], small, small),
        ]

    agree(results, (normal(2, 3) * 50).astype(np.int8), normal(2, 3) > 0, normal(2, 3) + 1j * normal(2, 3))


@pytest.mark.slow
def test_random_subscripts(agree):
    rng, sizes = np.random.default_rng(2), dict(zip("abcde", (2, 3, 1, 4, 2), strict=True))
    cases, arrays = [], []
    for _ in range(30):
        terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(1, 8))]
        used = rng.permutation(sorted(set("".join(terms))))
        cases.append(",".join(terms) + "->" + "".join(used[: rng.integers(len(used) + 1)]))
        arrays.append([rng.integers(-3, 4, [sizes[letter] for letter in term]) for term in terms])
    agree(lambda given: [np.einsum(case, *each) for case, each in zip(cases, given, strict=True)], arrays)


def shapes_made(result, op=None):
    return [n["shape"] for n in lt.Graph([result]).dag.nodes.values() if op in (None, n["op"])]


@pytest.mark.parametrize("count", [3, 9])
def test_a_chain_starts_from_its_thin_end(count):
    letters = "abcdefghijk"
    terms = [letters[i : i + 2] for i in range(count)]
    arrays = [*[lt.placeholder((100, 100)) for _ in range(count - 1)], lt.placeholder((100, 2))]
    products = shapes_made(np.einsum(",".join(terms), *arrays), "matmul")
    assert [sorted(shape) for shape in products] == [[2, 100]] * (count - 1)


def test_attention_scores_are_one_batched_product():
    q = lt.placeholder((2, 30, 4, 16))
    assert shapes_made(np.einsum("bqhd,bkhd->bhqk", q, q), "matmul") == [(2, 4, 30, 30)]


def test_named_sizes(normal):
    x, w = lt.placeholder(("n", 2, 3)), lt.placeholder((3, 4))
    program = lt.compile([x, w], [lt.einsum("nti,ij->ntj", x, w), lt.einsum("nti,ntj", x, x)])
    x, w = normal(5, 2, 3), normal(3, 4)
    for got, want in zip(program(x, w), [x @ w, np.einsum("nti,ntj", x, x)], strict=True):
        np.testing.assert_allclose(got, want, 1e-12)


@pytest.mark.parametrize(
    "subscripts",
    [
        "ij,jk",
        "ij",
        "i,jk",
        "ijk,jk",
        "ii,jk",
        "ij,kl->m",
        "ij,kl->ii",
        "i1,jk",
        "..i,jk",
        "...i,jk->i",
        "ij,kl->i->j",
    ],
)
def test_bad_subscripts(same_error, normal, subscripts):
    same_error(lambda a: np.einsum(subscripts, a, a), normal(2, 3))


def test_an_unsafe_cast_raises(same_error, normal):
    same_error(lambda a: np.einsum("ij->i", a, dtype=np.float32), normal(2, 3))
