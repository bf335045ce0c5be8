"""A line of source for every public function, by the kind of array that `a` must be.

`{x|y}` is a choice. A public name stands for `xp`'s, and a name in `DERIVED`, `SHAPED` or `NUMBERS` for a
value that suits `a`. A line that NumPy refuses, or whose result is ill conditioned, is drawn again.
"""

# Values made from `a`, and so from the program so far.
DERIVED = {
    "positive_a": "add(square(a), 0.5)",
    "unit": "multiply(sin(a), 0.9)",
    "share": "add(multiply(sin(b), 0.4), 0.5)",
    "mask": "greater(b, {0.1|-0.7|1.1})",
    "rare": "greater(c, 1.2)",
    "i": "astype(multiply(sin(a), 6.3), '{int64|int64|int32|int16}')",
    "j": "astype(add(multiply(sin(b), 2.9), 4.3), '{int64|int32}')",  # from 1 to 7
    "z": "add(a, multiply(b, 1j))",
    "gram": "divide(matmul(a.T, a), N)",
    "spd": "add(gram, multiply(eye(L, dtype=a.dtype), add(trace(gram), 0.5)))",
    "general": "add(spd, divide(matmul(a.T, sin(b)), multiply(N, 3)).astype(a.dtype))",
    "hermitian": "add(spd, multiply(subtract(general, general.T), 0.3j))",
    "spds": "stack([spd, add(spd, gram), general @ general.T])",
    "labels": "argmax(b, axis=1)",
}
# The shapes of other floats, which are new inputs or come from earlier results.
SHAPED = {
    "b": "shape",
    "c": "shape",
    "w": "broadcastable",
    "v": "(n,)",
    "row": "(L,)",
    "column": "(N,)",
    "channels": "(C,)",
    "few": "(K,)",
    "many": "(M,)",
    "tall": "(M, L)",
    "weights": "(L, K)",
    "wide": "(L, M)",
    "filters": "(K, C, *window)",
    "depthwise": "(C, 1, *window)",
    "xs": "(steps, *shape)",
}
# `ax` is an axis of size `n`, and `r` a position on it. `N`, `C` and `L` are the first, second and last
# sizes. `K` is a small size and `M` any. `at` holds positions on `ax`, and `f` is a random function.
NUMBERS = ("ax", "n", "r", "N", "C", "L", "K", "M", "steps")

ELEMENTWISE = """
{sin|cos|tanh|arctan|atan|arcsinh|asinh|square|negative|positive|abs|absolute|fabs|cbrt|sinc}(a)
{exp|exp2|expm1|sinh|cosh|tan|arcsin|asin|arccos|acos|arctanh|atanh|log1p|i0}(unit)
{log|log2|log10|sqrt|reciprocal}(positive_a)
{arccosh|acosh}(add(positive_a, 1))
{deg2rad|degrees|rad2deg|radians|copy|real_if_close|ascontiguousarray|asfortranarray|asanyarray|asarray}(a)
{floor|ceil|rint|trunc|fix|round|around|sign|signbit}(a)
{add|subtract|multiply|maximum|minimum|fmax|fmin|hypot|arctan2|atan2|copysign|logaddexp|logaddexp2}(a, w)
{add|subtract|multiply}(a, w)
{nextafter|heaviside|greater|greater_equal|less|less_equal|isclose|allclose}(a, w)
{divide|true_divide|floor_divide|mod|remainder|fmod}(b, positive_a)
{pow|power|float_power}(positive_a, {share|2|3|-1.5})
{divmod(b, positive_a)|modf(a)|frexp(a)}[{0|1}]
ldexp(a, j)
spacing(j.astype('float64'))
{isfinite|isinf|isnan|isneginf|isposinf}(where(mask, {inf|-inf|nan}, a))
nan_to_num(where(mask, {inf|-inf|nan}, a), posinf=2.0, neginf=-3.0)
{where(mask, a, w)|clip(a, -0.6, positive_a)|select([mask, rare], [a, b], 0.5)}
choose(j, [a, b, c], mode='{wrap|clip}')
piecewise(a, [mask], [sin, cos])
astype(a, '{float64|int32}')
{gcd|lcm|bitwise_and|bitwise_or|bitwise_xor|equal|not_equal|array_equal|array_equiv|floor_divide|mod}(i, j)
{left_shift|right_shift|bitwise_left_shift|bitwise_right_shift|add|multiply|maximum}(i, j)
power({i|2|-3}, minimum(j, 4))
power(i, {4|5})
{invert|bitwise_not|bitwise_invert|bitwise_count|abs}(i)
{logical_and|logical_or|logical_xor}(mask, rare)
logical_not(mask)
{real|imag|conj|conjugate|angle|abs|square|sqrt|log|sign|iscomplex|isreal}(z)
{multiply|divide}(w, z)
special.{erf|erfc|expit|log_expit|ndtr|log_ndtr}(a)
special.{digamma|psi|gammaln|entr}(positive_a)
special.{erfcx|i0|i1|i0e|i1e|j0|j1}(a)
special.{gamma|gammasgn|k0|k1|k0e|k1e|y0|y1}(positive_a)
special.{beta|betaln|gammainc|gammaincc}(2.5, positive_a)
special.polygamma({1|2}, positive_a)
special.{betainc|betaincc}(2.5, 1.5, share)
special.{logit|ndtri|erfinv|erfcinv}(share)
special.{xlogy|xlog1py}(w, positive_a)
special.{expm1|exprel|log1p}(share)
special.{boxcox|boxcox1p|inv_boxcox|inv_boxcox1p}(share, {0.0|0.5})
special.{rel_entr|kl_div}(share, positive_a)
special.{huber|pseudo_huber}(0.7, a)
nn.{celu|elu|gelu|hardsigmoid|hardswish|hardtanh|leaky_relu|logsigmoid|mish|relu|relu6|selu|sigmoid}(a)
nn.{silu|softplus|softshrink|softsign|tanh}(a)
add(a, {zeros_like(b)|ones_like(b)|full_like(b, 2)|zeros(L)|ones(L)|full(L, 0.5)|arange(L) / L})
multiply(a, {linspace(-1, 2, L)|logspace(0, 1, L)|geomspace(1, 3, L)|fft.fftfreq(L)|kaiser(L, 3.0)})
multiply(a, {bartlett|blackman|hamming|hanning}(L))
"""
REDUCING = """
minmax(a, axis={ax|None})[{0|1}]
{sum|mean|max|min|amax|amin|ptp|std|var|argmax|argmin}(a, axis={ax|ax|0|None}{|, keepdims=True})
{sum|mean|max|var}(a, axis={0|None})
{sum|mean|max|min}(multiply(a, w), axis={ax|0|None})
{sum|max|min|mean|argmax|cumsum}(i, axis={ax|0|None})
{sum|mean|var|cumsum}(z, axis={ax|0})
{prod|cumprod|cumulative_prod}(add(divide(unit, n), 1), axis=ax)
{all|any|count_nonzero|sum}({mask|rare}, axis={ax|None})
sum(a, axis=ax, where=mask)
{nansum|nanmean|nanmax|nanmin|nanstd|nanvar|nanargmax|nanargmin|nancumsum}(where(rare, nan, a), axis={ax|0})
{nanprod|nancumprod}(where(rare, nan, add(divide(unit, n), 1)), axis=ax)
average(a, axis={ax|None}, weights=share)
{cumsum|cumulative_sum}(a, axis=ax)
cumulative_sum(a, axis=ax, include_initial=True)
{add|maximum|minimum|logaddexp}.{reduce|accumulate}(a, axis=ax)
{add|maximum}.reduceat(a, [0, r // 2, r], axis=ax)
{subtract|divide}(a, {mean|max|std|linalg.norm}(b, axis={ax|0}, keepdims=True))
divide(subtract(a, mean(a, axis=ax, keepdims=True)), sqrt(add(var(a, axis=ax, keepdims=True), 0.1)))
special.{softmax|log_softmax|logsumexp}(a, axis={ax|None})
nn.{softmax|log_softmax|softmin|normalize|glu}(a, dim=ax)
nn.{layer_norm|rms_norm}(a, (L,), row, eps=0.01)
nn.cosine_similarity(a, b, dim=ax)
nn.{mse_loss|l1_loss|huber_loss|smooth_l1_loss}(a, b, reduction='{mean|sum|none}')
nn.{binary_cross_entropy_with_logits(a, share)|binary_cross_entropy(share, square(unit))}
nn.{kl_div(a, share)|gaussian_nll_loss(a, b, share)|pairwise_distance(a, b)}
linalg.{norm|vector_norm}(a, axis=ax, ord={2|1|3|inf})
{vecdot|linalg.vecdot}(a, b, axis=ax)
vdot({a|z}, b)
trapezoid(a, {dx=0.5|x=b}, axis=ax)
apply_over_axes(sum, a, [0, ax])
"""
SORTING = """
sort({a|a|i}, axis={ax|ax|None})
sort({sum|max|mean}(a, axis=0, keepdims=True), axis=None)
argsort({a|i}, axis=ax, stable=True)
take_along_axis(b, argsort({a|i}, axis=ax, stable=True), axis=ax)
take(partition(a, r, axis=ax), r, axis=ax)
sort(take(partition(a, r, axis=ax), arange(r + 1), axis=ax), axis=ax)
take(take_along_axis(a, argpartition(a, r, axis=ax), axis=ax), r, axis=ax)
lexsort(({a|j}, i), axis=ax)
sort_complex(z)
top_k(a, r + 1, axis=ax, mode='{largest|smallest}')[{0|1}]
median({a|i}, axis={ax|None})
quantile(a, {0.3|[0.1, 0.5, 1.0]}, axis={ax|None}, method='{linear|lower|higher|midpoint|hazen}')
percentile(a, {25|[10, 90]}, axis=ax)
{nanmedian(|nanquantile(q=0.3, a=|nanpercentile(q=80, a=}where(rare, nan, a), axis=0)
searchsorted(sort({few|many}), a, side='{left|right}')
searchsorted(sort(ravel(i)), j, side='{left|right}')
digitize(a, sort(few))
interp(a, {linspace(-2, 2, M)|cumsum(add(square(many), 0.1))}, sin(many))
isin(i, {[0, 3, -2]|ravel(j)[:K]|j})
"""
# `unravel_index` gets a vector, since NumPy 2.4's own is wrong for a column of more than 8,193 rows.
SCATTERING = """
histogram(a, {K|M}{|, range=(-1.1, 2.3)}{|, weights=b})[{0|0|1}]
histogram(a, sort(few){|, density=True})[0]
histogram_bin_edges(a, K)
histogram2d(ravel(a), ravel(b), (K, 3){|, weights=ravel(c)})[0]
histogramdd(stack([ravel(a), ravel(b), ravel(c)], axis=1), (2, K, 3))[0]
bincount(ravel(j){|, ravel(a)}, minlength={8|17|4097})
take(a, at, axis=ax{|, mode='wrap'|, mode='clip'})
take({few|many}, i, mode='wrap')
take_along_axis(a, argmax(b, axis=ax, keepdims=True), axis=ax)
updated({add|maximum|minimum}.at, moveaxis(a, ax, 0), at, moveaxis(take(b, at, axis=ax), ax, 0))
updated({add|maximum}.at, {few|many}, mod(j, K), a)
updated(add.at, tall, mod(j.reshape(-1, L)[:, 0], M), a.reshape(-1, L))
updated(add.at, few, mod(concatenate([j, j], axis=-1), K), concatenate([a, sin(b)], axis=-1))
updated(put, v, at, {1.5|sum(few)})
updated(put_along_axis, a, argmin(b, axis=ax, keepdims=True), mean(c), ax)
updated({putmask|place}, a, mask, {b|few})
updated(copyto, a, w, where=mask)
assigned(a, s_[{::2|1:|:-1|-1|..., 0|..., ::-1}], {0.5|mean(b)})
assigned(a, s_[1:], {a|b}[:-1])
assigned(a, mask, 0.25)
assigned({empty_like(a)|empty(a.shape, a.dtype)}, ..., w)
nn.one_hot(j, 8)
nn.embedding(mod(j, L), weights)
ravel_multi_index((j, abs(i)), (8, 9))
unravel_index(ravel(j), (3, 3))[{0|1}]
unpackbits(packbits(mask, axis=ax), axis=ax)
"""
ARRANGING = """
a[{::2|::-1|1:|:-1|:K|-1|None|..., 0|..., 1::3|..., None}]
{transpose|ravel|flip|squeeze|fliplr|flipud|rot90|matrix_transpose|linalg.matrix_transpose}(a)
{atleast_1d|atleast_2d|atleast_3d|tril|triu|diagonal|linalg.diagonal|trace|linalg.trace}(a)
{moveaxis|swapaxes}(a, ax, {0|-1})
{rollaxis|expand_dims|flip}(a, ax)
permute_dims(a, range(a.ndim)[::-1])
reshape({a|a.T}, {-1|(L, -1)|(-1, N)|(2, -1)|(-1, 3)})
{broadcast_to(a, (2, *a.shape))|broadcast_arrays(w, a)[0]|resize(a, (M, K))|tile(a, {2|3})}
{concat|concatenate|stack}([a, sin(b), c], axis=ax)
{hstack|vstack|dstack|column_stack|block|array}([a, b])
{r_|c_}[a, b]
append(a, b, axis={ax|None})
{array_split(a, 3, ax)|split(a, [r], ax)|hsplit(a, [1])|vsplit(a, [1])|dsplit(a, [1])}[{0|1}]
unstack(a[:5])[-1]
{roll(a, r, ax)|roll(a, K)|repeat(a, 2, ax)|delete(a, r, ax)|insert(a, r, 0.5, ax)}
pad(a, {1|(0, 2)|(3, 1)}, '{constant|edge|reflect|symmetric|wrap|mean|maximum|minimum|linear_ramp}')
nn.pad(a, (1, 2), value=0.5)
{diff(a, axis=ax)|diff(a, 2, axis=ax)|ediff1d(a)|gradient(a, axis=ax)|unwrap(multiply(a, 2), axis=ax)}
{sum|max|median}({sliding_window_view|lib.stride_tricks.sliding_window_view}(a, K, axis=ax), axis=-1)
fft.{fftshift|ifftshift}(a, axes=ax)
"""
# Positions that are computed, some of which the scheduler turns into strides.
POSITIONS = """
take(a, {-arange(n)|n - 1 - arange(n)|arange(n // 2) * 2|arange(n) * r % n|arange(n) // 2}, axis=ax)
take(a, {arange(K) * arange(K)|minimum(arange(n) + 1, r)}, axis=ax)
take(a, {(arange(n // 2) + arange(2)[:, None]).T|broadcast_to(arange(n), (2, n))}, axis=ax)
take(a, {arange(K * 2).reshape(2, K)|arange(K * 2).reshape(K, 2).T|flip(arange(n))|arange(n)[r:]}, axis=ax)
take(a, arange(n, dtype='{int32|uint32}'), axis=ax)
updated(add.at, v, {-arange(n)|arange(n) // 2|arange(n) * 0|arange(n)[::-1]}, cos(v))
"""
# Arrays without elements, on the way to a result that has some.
EMPTY = """
add(a, {sum|prod|any|all}(b[:0], axis=0))
add(a, sum({sort(b[:0], axis=ax)|cumsum(b[:0], axis=ax)|take(b, at[:0], axis=ax)}))
add(a, matmul(b[..., :0], weights[:0, :1]))
add(a, ravel(searchsorted(few[:0], b))[0])
concatenate([a[:0], sin(a), b[:0]])
{assigned(a, s_[:0], b[:0])|updated(add.at, v, at[:0], 1.5)}
concatenate(fori_loop(0, steps, lambda h, y: (f(y[0]), sin(y[1])), (a, b[:0])))
add(a, sum(scan(lambda y, h: (sin(y + h), y[:0]), a, xs)[1]))
"""
FOURIER = """
fft.{fft|ifft|rfft|irfft|hfft|ihfft}(a, {None|None|K|n + 3}, ax, '{backward|ortho|forward}')
fft.{fft|ifft|irfft|hfft}(z, axis=ax)
fft.{fft2|ifft2|rfft2|irfft2|fftn|ifftn|rfftn|irfftn}(a)
fft.{fft|rfft}({sum|max}(a, axis=0))
fft.irfft(multiply(fft.rfft(a), fft.rfftfreq(L)), L)
"""
# Longer than a stage, a loop body, a kernel or a wave may be.
LENGTHY = """
{concatenate|stack}([sin(a[:K] * h) for h in range(1, {6|33|34|70})], axis=ax)
stack([{sum|max}(cos(a + h), axis={ax|0|None}) for h in range({6|7|33|66})])
concatenate([cumsum(ravel(a)[:h] * h) for h in range(1, {12|17|20})])
chained(lambda y, h: add(multiply(sin(y), 0.5), w), {13|14|60|200}, a)
chained(lambda y, h: subtract(y, {mean|max}(sin(y + h), axis=ax, keepdims=True) / 9), {3|17|35}, a)
chained(lambda y, h: reshape(y.T, a.shape), {3|7|9}, a)
chained(lambda y, h: add(roll(y, 1, ax), flip(y, ax)) / 2, {2|4|9}, a)
chained(lambda y, h: assigned(y, h % N, sin(y[(h + 1) % N])), {3|20|40}, a)
"""
LOOPS = """
fori_loop(0, steps, lambda h, y: f(y), a)
fori_loop(0, steps, lambda h, y: f(add(y, xs[h])), a)
fori_loop(0, steps, lambda h, y: assigned(y, h, f(y[h - 1])), xs)
fori_loop(0, steps, lambda h, y: (f(y[1]), y[0]), (a, b))[{0|1}]
scan(lambda y, h: (f(y + h), {y|sum(y * h)}), a, xs{|, reverse=True|, checkpoint=True})[{0|1}]
while_loop(lambda y: y[0] < steps, lambda y: (y[0] + 1, f(y[1])), (0, a), max_steps=steps + 1)[1]
while_loop(lambda y: less(y[0], 2.5), lambda y: (y[0] + 1 + mean(y[1]) ** 2, f(y[1])), (min(unit), a), 9)[1]
cond(greater(mean(b), 0.01), f, {sin|lambda y: y}, a)
vmap(f)(xs)
vmap(lambda y: cond(greater(sum(y), 0.1), f, cos, y))(xs)
"""
VECTORS = """
{convolve|correlate}(a, few, '{full|same|valid}')
{outer|linalg.outer|kron|add.outer|polyadd|polysub|polymul}(a, few)
{dot|inner|matmul}(a, b)
polyval(few, unit)
{polyder|polyint}(a)
polyfit(unit, b, {1|2|3})
vander(unit, K)
{diag|diagflat}(a[:65])
meshgrid(a, few)[{0|1}]
sort(real(roots(polymul(array([1, -2 - mean(share)]), array([1, mean(share)])))))
"""
MATRICES = """
{matmul|dot|linalg.matmul}(a, {weights|wide|row})
matmul(a.T, {a|b|column|sin(b)})
{matmul(a, b.T)|inner(a, tall)|matmul(z.T, z)|matmul(i.T, j)}
{matvec(a, row)|vecmat(column, a)}
{tensordot|linalg.tensordot}(a, b, axes={2|(0, 0)|([0], [0])})
einsum('{ij,ik->jk|ij,ij->i|ij,ij->j|ij,ik->j|ij,ij|ij,ik->ijk|ij,ik->kj}', a, b)
einsum('{ij,j,ik->jk|ij,j,ij->i|ij,k,ik}', a, row, b)
matmul({concatenate([a, b])|concatenate([a.T, b.T], axis=1).T|roll(a, r, ax)}, {weights|wide})
matmul(ravel(sliding_window_view(column, 5))[: N // L * L].reshape(-1, L), {weights|wide})
linalg.multi_dot([a.T, b, weights])
matmul(tanh(add(matmul(a, weights), few)), weights.T)
{cov|corrcoef}(a, rowvar=False)
{cross|linalg.cross}(a[:, :3], b[:, :3])
linalg.{norm|matrix_norm}(a, ord={'fro'|1|inf})
nn.linear(a, weights.T, few)
nn.{cross_entropy|nll_loss}(a, labels, reduction='{mean|sum|none}')
nn.triplet_margin_loss(a, b, c)
nn.scaled_dot_product_attention(a, tall, cos(tall){|, is_causal=True})
apply_along_axis({sort|cumsum|sum}, 0, a[:, :5])
vectorize(lambda y, h: y * h + 1)(a[:3, :4], b[:3, :4])
a[{tril_indices|triu_indices}(K)]
gram[{diag_indices(L)|diag_indices_from(gram)|tril_indices_from(gram)|triu_indices_from(gram)}]
a[ix_([0, -1], [-1, 0, 0])]
add(a, {tri(N, L)|eye(N, L)|indices((N, L))[1]|mgrid[:N, :L][1]|ogrid[:N, :L][1]})
multiply(gram, {identity(L)|fromfunction(lambda y, h: y - h, (L, L))})
updated(fill_diagonal, a, mean(b))
"""
SYSTEMS = """
linalg.solve({spd|general|hermitian|spds}, {row|weights|wide})
linalg.solve({spd|general}, matmul(a.T, {column|b}))
linalg.solve(matmul(a.T, a), matmul(a.T, column))
matmul(a, linalg.{inv|cholesky}(spd))
linalg.{inv|cholesky}({spd|hermitian|spds|matmul(a.T, a)})
linalg.det(divide({general|spds}, max(spd)))
linalg.slogdet({general|negative(spd)|spds})[{0|1|1}]
linalg.matrix_power(divide(general, max(spd)), {-2|2|3|5})
linalg.{tensorinv(general, 1)|tensorsolve(general, row)}
"""
# Vectors are unique only up to sign, and general eigenvalues up to order, so those are taken out.
SPECTRA = """
linalg.{eigvalsh|svdvals|pinv|cond|matrix_rank}({spd|gram|hermitian})
linalg.{svdvals|pinv}(a)
abs(linalg.eigh({gram|hermitian})[{0|1}])
abs(linalg.svd(a, full_matrices=False)[{0|1|2}])
abs(linalg.qr(a)[{0|1}])
sort(real({linalg.eigvals(general)|linalg.eig(general)[0]}))
linalg.lstsq(a, {column|b})[{0|0|3}]
linalg.norm(a, {2|'nuc'})
"""
# `#` is the number of axes after the batch and the channels.
IMAGES = """
nn.conv#d(a, filters, {None|few}, stride={1|1|2}, padding={0|1}, dilation={1|1|2})
nn.conv#d(a, depthwise, padding=1, groups=C)
nn.conv_transpose#d(a, swapaxes(filters, 0, 1), stride={1|2})
nn.{max|avg}_pool#d(a, {2|3}, {1|2}, {0|1})
nn.adaptive_{max|avg}_pool#d(a, {1|2|3})
nn.batch_norm(a, {None, None, training=True|channels, exp(sin(channels))}, weight=channels)
nn.{instance_norm(a)|group_norm(a, 1, channels)|prelu(a, channels)}
nn.interpolate(a, scale_factor=2)
nn.pixel_shuffle(concatenate([a, b, c, a], axis=1), 2)
matmul(a, swapaxes(b, -1, -2)[..., :K])
sum(matmul(swapaxes(a, -1, -2)[..., :17, :], b[..., :33]), axis=tuple(range(a.ndim - 2)))
"""
# Only lazy arrays can have a shape that depends on data.
SELECTING = """
{unique(i)|sort(unique_values(i))|unique_counts(j)[1]|unique_inverse(i)[1]|unique_all(i)[{1|2|3}]}
{intersect1d|setdiff1d|setxor1d|union1d}(i, j)
{argwhere(mask)|flatnonzero(rare)|nonzero(mask)[-1]|a[mask]|extract(mask, a)|trim_zeros(ravel(i))}
compress(greater(v, 0), a, axis=ax)
"""

# The public functions that no program draws, and why.
LEFT_OUT = {
    "it is how programs are run or differentiated": "jit compile placeholder evaluate constant vjp jvp",
    "the other families draw it, or it is made of `vjp` and `jvp`": (
        "grad value_and_grad gradients jacobian hessian stop_gradient check_grad"
    ),
    "it defines, loads or sets something, and computes nothing": (
        "custom_op load set_num_threads get_printoptions set_printoptions printoptions geterr seterr"
    ),
    "it takes Python's or another library's data": "collate from_dlpack fromiter",
    "it answers from shapes and dtypes alone": (
        "isdtype issubdtype promote_types result_type can_cast finfo iinfo broadcast_shapes einsum_path "
        "isscalar iterable ndim shape size iscomplexobj isrealobj __array_namespace_info__"
    ),
    "its random stream is not NumPy's, so there is no answer to compare with": (
        "random.default_rng nn.dropout nn.dropout2d"
    ),
}
