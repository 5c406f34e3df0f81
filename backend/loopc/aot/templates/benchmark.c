/* Checks the answer of $name, and times it. It needs only a C compiler:
 *
 *     cc -O2 ${name}_benchmark.c $name.a -lpthread -lm -o ${name}_benchmark
 *     ./${name}_benchmark [SECONDS [DATA]]
 *
 * DATA is ${name}_benchmark.data, which is looked for in the current folder. HL_NUM_THREADS sets
 * the number of threads. The exit status is 0 if the answer is right, 1 if it is wrong, and 2 if
 * the program could not run.
 */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "$name.h"

/* The data starts with this, and then holds each argument's bytes. Each answer follows, as the
 * bytes of every output. A target with fused multiply-add has another answer than one without. */
static const char bench_stamp[] = "$stamp";
enum { BENCH_ANSWERS = $answers, BENCH_MOST_RUNS = 100000 };

/* Another C library rounds sin and its like differently, and atomic sums come in any order. So a
 * float may be off by this share of the largest in its output. Integers must be equal. */
static const double bench_tolerance = 1e-4;

struct bench_argument {
    int kind, code, bits, rank;
    size_t bytes, start; /* `start` is the offset of the element at the mins */
    halide_dimension_t dim[$rank];
};

static struct bench_argument bench_arguments[] = {
$arguments
};
enum { BENCH_COUNT = sizeof bench_arguments / sizeof *bench_arguments };

static void bench_give_up(const char *what, const char *path) {
    fprintf(stderr, "%s %s\n", what, path);
    exit(2);
}

static uint8_t *bench_read(FILE *file, const char *path, size_t bytes) {
    void *block;
    if (posix_memalign(&block, 64, bytes + 1)) bench_give_up("There is no memory to read", path);
    if (fread(block, 1, bytes, file) != bytes) bench_give_up("There is too little data in", path);
    return block;
}

static double bench_float(const struct bench_argument *a, const uint8_t *data, size_t n) {
    if (a->bits == 64) return ((const double *)data)[n];
    if (a->bits == 32) return ((const float *)data)[n];
    int digits = a->code == halide_type_bfloat ? 7 : 10, top = 0x7fff >> digits;
    int word = ((const uint16_t *)data)[n], exponent = (word & 0x7fff) >> digits;
    int fraction = word & ((1 << digits) - 1);
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                  : exponent      ? ldexp(fraction + (1 << digits), exponent - top / 2 - digits)
                                  : ldexp(fraction, 1 - top / 2 - digits);
    return word >> 15 ? -size : size;
}

static size_t bench_wrong(const struct bench_argument *a, const uint8_t *got, const uint8_t *want) {
    size_t size = (a->bits + 7) / 8, count = a->bytes / size, wrong = 0;
    int is_float = a->code == halide_type_float || a->code == halide_type_bfloat;
    double largest = 0;
    for (size_t n = 0; is_float && n < count; n++)
        if (isfinite(bench_float(a, want, n))) largest = fmax(largest, fabs(bench_float(a, want, n)));
    for (size_t n = 0; n < count; n++) {
        if (!memcmp(got + n * size, want + n * size, size)) continue;
        if (is_float) {
            double x = bench_float(a, got, n), y = bench_float(a, want, n);
            if (fabs(x - y) <= bench_tolerance * largest || (isnan(x) && isnan(y))) continue;
        }
        wrong++;
    }
    return wrong;
}

static double bench_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static int bench_order(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void bench_discard(void *user_context, const char *text) {
    (void)user_context, (void)text;
}

int main(int argc, char **argv) {
    char *rest = "";
    double seconds = argc > 1 ? strtod(argv[1], &rest) : 1;
    if (argc > 3 || *rest || !(seconds >= 0)) bench_give_up(argv[0], "takes [SECONDS [DATA]].");
    const char *path = argc > 2 ? argv[2] : "${name}_benchmark.data";
    FILE *file = fopen(path, "rb");
    if (!file) bench_give_up("Cannot open", path);
    uint8_t *stamp = bench_read(file, path, sizeof bench_stamp - 1);
    if (memcmp(stamp, bench_stamp, sizeof bench_stamp - 1))
        bench_give_up("Another build wrote", path);
    free(stamp);

    static halide_buffer_t buffers[BENCH_COUNT];
    static uint8_t *data[BENCH_COUNT];
    static void *args[BENCH_COUNT];
    for (int n = 0; n < BENCH_COUNT; n++) {
        struct bench_argument *a = &bench_arguments[n];
        data[n] = bench_read(file, path, a->bytes);
        buffers[n].host = data[n] + a->start;
        buffers[n].type = (struct halide_type_t){a->code, a->bits, 1};
        buffers[n].dimensions = a->rank;
        buffers[n].dim = a->dim;
        args[n] = a->kind == halide_argument_kind_input_scalar ? (void *)data[n] : &buffers[n];
    }
    halide_set_custom_print(bench_discard);
    if (${name}_argv(args)) return 2;

    size_t fewest = SIZE_MAX;
    for (int answer = 0; answer < BENCH_ANSWERS; answer++) {
        size_t wrong = 0;
        for (int n = 0; n < BENCH_COUNT; n++) {
            if (bench_arguments[n].kind != halide_argument_kind_output_buffer) continue;
            uint8_t *want = bench_read(file, path, bench_arguments[n].bytes);
            wrong += bench_wrong(&bench_arguments[n], data[n], want);
            free(want);
        }
        if (wrong < fewest) fewest = wrong;
    }
    fclose(file);
    if (fewest) {
        printf("$name: the answer is wrong at %zu values\n", fewest);
        return 1;
    }

    static double times[BENCH_MOST_RUNS];
    int runs = 0;
    double start = bench_now(), before = start;
    do {
        if (${name}_argv(args)) return 2;
        double after = bench_now();
        times[runs++] = after - before;
        before = after;
    } while (before - start < seconds && runs < BENCH_MOST_RUNS);
    qsort(times, runs, sizeof *times, bench_order);
    printf("$name: the answer is right; median %.4g ms, best %.4g ms, %d runs, %d threads\n",
           1e3 * times[runs / 2], 1e3 * times[0], runs, halide_get_num_threads());
    return 0;
}
