"""Random functions whose numbers have a type that depends on the path, and which print them."""

import random

_LEAVES = (
    "0",
    "1",
    "3",
    "-2",
    "True",
    "False",
    "0.5",
    "2.0",
    "x[0]",
    "t",
    "n",
    "int(n)",
    "(x[1] > 0)",
    "(t > 0)",
)
_TESTS = ("x[0] > 0", "x[2] < 0.3", "t > 0", "n > 5", "a", "b > c")
_LOOPS = ("for v in x:", "for v in range(n):", "for v in [1, 0.5, True] * 4:")
_SHOWN = ("{}", "isinstance({}, int)", "[{}]", "'%s' % {}", "{} is True")


def write(seed):
    draws = random.Random(seed)

    def value(names, depth=2):
        if not depth or draws.random() < 0.25:
            return draws.choice([*names * 4, *_LEAVES])
        a, b = value(names, depth - 1), value(names, depth - 1)
        forms = [f"({a} {sign} {b})" for sign in ("+", "+", "*", "or", "and", "<")]
        forms += [f"({a} if {draws.choice(_TESTS)} else {b})"] * 3
        return draws.choice(
            [*forms, f"max({a}, {b})", f"min({a}, {b})", f"abs({a})", f"np.maximum({a}, {b})"]
        )

    def assignment(names):
        return f"{draws.choice('abc')} {draws.choice(['=', '=', '+='])} {value(names)}"

    lines = [f"{name} = {draws.choice(_LEAVES)}" for name in "abc"]
    for _ in range(draws.randint(1, 3)):
        head = draws.choice(["", "", f"if {draws.choice(_TESTS)}:", *_LOOPS])
        lines += (
            [head, "    " + assignment("abcv" if head in _LOOPS else "abc")] if head else [assignment("abc")]
        )
    lines += [f"print({draws.choice(_SHOWN).format(draws.choice('abc'))})", "return a * 1.0, b, c"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"import numpy as np\n\n\ndef between(call):\n    pass\n\n\ndef f(x, y, m, t, n):\n{body}"
