/* Calls shade with nothing but its header, as C or as C++. */
#include <stdio.h>
#include <string.h>

#include "shade.h"

enum { W = 13, H = 7 };
static uint16_t src[H + 1][W + 1];
static int32_t out[H][W];

static void describe(halide_buffer_t *buffer, halide_dimension_t *dim, int width, int height) {
    dim[0].extent = dim[1].stride = width;
    dim[0].stride = 1;
    dim[1].extent = height;
    buffer->dimensions = 2;
    buffer->dim = dim;
    buffer->type.lanes = 1;
}

int main(void) {
    static halide_buffer_t in, result;
    static halide_dimension_t in_dim[2], result_dim[2];
    describe(&result, result_dim, W, H);
    result.host = (uint8_t *)out;
    result.type.code = halide_type_int;
    result.type.bits = 32;

    describe(&in, in_dim, 0, 0);
    if (shade(&in, 2, &result)) return 1;
    printf("needs %d x %d of %d bits\n", in_dim[0].extent, in_dim[1].extent, in.type.bits);

    in.host = (uint8_t *)src;
    for (int y = 0; y <= H; y++)
        for (int x = 0; x <= W; x++) src[y][x] = (uint16_t)(x + 100 * y);
    halide_set_num_threads(3);
    if (shade(&in, 2, &result)) return 2;
    for (int y = 0; y < H; y++)
        for (int x = 0; x < W; x++)
            if (out[y][x] != 2 * (16 * (x + 100 * y) + 810)) return 3;
    printf("right on %d threads\n", halide_get_num_threads());
    printf("too much gain: %d\n", shade(&in, 101, &result) == halide_error_code_param_too_large);
    return 0;
}
