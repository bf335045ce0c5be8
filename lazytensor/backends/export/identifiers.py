"""Names that are safe in the C and C++ around an exported model."""

import re
from collections.abc import Container

from lazytensor.errors import user_line

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return
    co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union
    unsigned using virtual void volatile while xor xor_eq
"""
_MACROS = """
    BUFSIZ DOMAIN EDOM EOF ERANGE HUGE I INFINITY MAXFLOAT NAN NULL OVERFLOW UNDERFLOW assert complex errno
    fpclassify i386 imaginary isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan
    isnormal isunordered linux math_errhandling noreturn offsetof signbit signgam stderr stdin stdout unix
    CHAR_BIT DECIMAL_DIG MATH_ERREXCEPT MATH_ERRNO
"""
_MATHS = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor
    fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround
    modf nan nearbyint nextafter nexttoward pow remainder remquo rint round scalbln scalbn sin sinh sqrt tan
    tanh tgamma trunc
"""
# What only a function's name can clash with: the rest of the library, and headers that its own would hide.
_LIBRARY = r"""
    main std abort l*abs l*div (at|quick_)?exit (m|c|re|aligned_)alloc alloca free s?rand(om)? qsort bsearch
    system getenv ato(f|i|ll?) \w*(printf|scanf) f?(get|put)(c|s|char)
    f(open|close|read|write|flush|seek|tell) memory
    perror remove rename rewind time clock signal raise open close read write sleep select r?index ffs bcopy
    bzero bcmp mem(set|move|cmp|chr) str(n?(cpy|cat|cmp|dup|len)|r?chr|str|tok|c?spn|error|to(d|f|u?ll?))
    is(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit) to(lower|upper|ascii)
    ([jy][01n]|gamma|drem|exp10|pow10|finite|scalb|significand|sincos|roundeven)[fl]?
    c(abs|arg|imag|real|onj|proj|exp|log|pow|sqrt|a?(sin|cos|tan)h?)[fl]?
    ctype endian features fenv inttypes limits locale math setjmp std(arg|bool|def|int|io|lib) strings? unistd
"""
_RESERVED = re.compile(
    "|".join([*_KEYWORDS.split(), *_MACROS.split(), *[f"{name}[fl]?" for name in _MATHS.split()]])
    + r"|memcpy|(u?int\w+|w?char\d*|size|ptrdiff|float|double)_t|(M|FP|FLT|L?DBL|HUGE)_[A-Z0-9_]*[A-Z0-9]"
    + r"|[A-Z0-9_]+_(MIN|MAX)|(U?INT\w*|PTRDIFF|SIG_ATOMIC|SIZE|WCHAR|WINT)_WIDTH"
    + r"|M_[A-Z0-9_]+(l|f\d*x?)|SNAN(L|F\d*X?)?|DEC(32|64|128)?_[A-Z_]*[A-Z]"
)
_OUR_OWN = r"kernel\d+|constant\d+|min|max|status|\w+_[biuf]\d+"
_LONGEST = 60


def check_model_name(name: object) -> None:
    """Raise unless a function, two files and macros can all be named after this."""
    if not isinstance(name, str):
        raise TypeError(f"{user_line()}: the model's name must be a string, not {name!r}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"{user_line()}: the name {name!r} is not a C identifier. Use letters, digits and underscores, "
            "and start with a letter"
        )
    if _RESERVED.fullmatch(name) or re.fullmatch("|".join(_LIBRARY.split()), name):
        raise ValueError(
            f"{user_line()}: C or C++ already uses the name {name!r}. Choose another, such as 'my_{name}'"
        )


def identifier(text: str, model: str, taken: Container[str]) -> str:
    """A new name for an array, as much like `text` as it can be."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", text)[:_LONGEST].strip("_")
    if not stem[:1].isalpha() or stem.startswith((f"{model.upper()}_", "lt_", "LT_")):
        stem = f"array_{stem}".rstrip("_")
    if _RESERVED.fullmatch(stem) or re.fullmatch(f"{model}(_({_OUR_OWN}))?", stem):
        stem += "_"
    return unique(stem, taken)


def unique(stem: str, taken: Container[str]) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem.rstrip('_')}_{number}"
    return name
