// A program written for Halide's own library of shade.
#include "shade.h"

#include <cstdio>

#include "HalideBuffer.h"

using Halide::Runtime::Buffer;

int main() {
    Buffer<int32_t> out(37, 9);
    out.set_min(-5, 20);
    Buffer<uint16_t> src(nullptr, 0, 0);
    if (shade(src, 3, out)) return 1;
    printf("src [%d, %d] x [%d, %d]\n", src.dim(0).min(), src.dim(0).max(), src.dim(1).min(),
           src.dim(1).max());
    src.allocate();
    src.for_each_element([&](int x, int y) { src(x, y) = x + 100 * y; });

    int gain = 3, wrong = 0;
    Buffer<int32_t> crop = out.fill(-1).cropped(0, 0, 10);
    void *args[] = {src.raw_buffer(), &gain, crop.raw_buffer()};
    if (shade_argv(args)) return 2;
    out.for_each_element([&](int x, int y) {
        wrong += out(x, y) != (crop.contains(x, y) ? 3 * (16 * (x + 100 * y) + 810) : -1);
    });
    printf("%d wrong\n", wrong);

    const halide_filter_metadata_t *about = shade_metadata();
    for (int n = 0; n < about->num_arguments; n++) {
        const halide_filter_argument_t &a = about->arguments[n];
        printf("%s.%s: kind %d, %d bits, rank %d, at most %d\n", about->name, a.name, a.kind,
               a.type.bits, a.dimensions, a.scalar_max ? a.scalar_max->u.i32 : -1);
    }

    halide_set_error_handler([](void *, const char *message) { throw printf("%s\n", message); });
    try {
        shade(Buffer<float>(38, 10), 3, out);
    } catch (int) {
        return 0;
    }
    return 3;
}
