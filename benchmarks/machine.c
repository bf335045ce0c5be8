/* Loops that do nothing but stream memory or multiply and add, to find what one thread can reach.
   The build defines REAL, VECTOR_BYTES, CHAINS, READS and WRITES. */
#include <stdint.h>

typedef REAL vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t bits __attribute__((vector_size(VECTOR_BYTES)));

static volatile uint64_t kept_bits;
static volatile REAL kept_real, nearly_one = 0.999;

/* Cuts the memory into READS + WRITES streams and walks them side by side. Returns the bytes moved. */
int64_t stream(char *memory, int64_t bytes, int64_t repeats)
{
    /* Staggering the streams keeps them out of each other's cache sets. */
    const int64_t length = (bytes / (READS + WRITES) / 4096 * 4096 - 320) / VECTOR_BYTES;
    bits *const data = (bits *)(memory + -(uintptr_t)memory % 64);
    bits total = {0};
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        for (int64_t i = 0; i < length; i++) {
            bits mixed = {0};
#pragma GCC unroll 32
            for (int s = 0; s < READS; s++)
                mixed ^= data[s * length + i];
            total += mixed;
#pragma GCC unroll 32
            for (int s = READS; s < READS + WRITES; s++)
                data[s * length + i] = total;
        }
        __asm__ volatile("" ::: "memory");
    }
    for (int lane = 0; lane < VECTOR_BYTES / 8; lane++)
        kept_bits += total[lane];
    return repeats * length * (READS + WRITES) * VECTOR_BYTES;
}

/* Runs enough independent chains to fill every multiply-add unit. Returns the operations done. */
int64_t multiply_add(int64_t repeats)
{
    enum { LANES = VECTOR_BYTES / sizeof(REAL) };
    vector factor, chains[CHAINS];
    for (int lane = 0; lane < LANES; lane++)
        factor[lane] = nearly_one;
#pragma GCC unroll 32
    for (int c = 0; c < CHAINS; c++)
        chains[c] = factor * (REAL)c;
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
#pragma GCC unroll 32
        for (int c = 0; c < CHAINS; c++)
            chains[c] = chains[c] * factor + factor;
    }
    vector total = {0};
#pragma GCC unroll 32
    for (int c = 0; c < CHAINS; c++)
        total += chains[c];
    for (int lane = 0; lane < LANES; lane++)
        kept_real += total[lane];
    return 2 * repeats * CHAINS * LANES;
}
