#include <stdbool.h>
#include <stdint.h>

/* Halide's own header is used wherever it can be found, so the two may come in either order. */
#if defined(__has_include) && (!defined(__cplusplus) || __cplusplus >= 201703L)
#if __has_include("HalideRuntime.h")
#include "HalideRuntime.h"
#endif
#endif

#if !defined(HALIDE_HALIDERUNTIME_H) && !defined(LOOPC_HALIDE_TYPES)
#define LOOPC_HALIDE_TYPES

typedef enum halide_type_code_t {
    halide_type_int,
    halide_type_uint, /* with one bit, a bool, which takes a byte */
    halide_type_float,
    halide_type_handle,
    halide_type_bfloat
} halide_type_code_t;

struct halide_type_t {
    uint8_t code, bits;
    uint16_t lanes; /* always 1 */
#if defined(__cplusplus) && __cplusplus >= 201103L
    constexpr halide_type_t(halide_type_code_t c = halide_type_int, uint8_t b = 0, uint16_t n = 1)
        : code(static_cast<uint8_t>(c)), bits(b), lanes(n) {}
#endif
};

typedef struct halide_dimension_t {
    int32_t min, extent, stride; /* a stride counts elements */
    uint32_t flags;
#if defined(__cplusplus) && __cplusplus >= 201103L
    constexpr halide_dimension_t(int32_t m = 0, int32_t e = 0, int32_t s = 0, uint32_t f = 0)
        : min(m), extent(e), stride(s), flags(f) {}
#endif
} halide_dimension_t;

/* Start from zeros, and set host, type, dimensions and dim. */
typedef struct halide_buffer_t {
    uint64_t device;
    const struct halide_device_interface_t *device_interface;
    uint8_t *host; /* the element at the mins */
    uint64_t flags;
    struct halide_type_t type;
    int32_t dimensions;
    halide_dimension_t *dim; /* in the order of the Vars */
    void *padding;
} halide_buffer_t;

enum halide_error_code_t {
    halide_error_code_success = 0,
$errors
};

enum halide_argument_kind_t {
    halide_argument_kind_input_scalar,
    halide_argument_kind_input_buffer,
    halide_argument_kind_output_buffer
};

struct halide_scalar_value_t {
    union {
        bool b;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
        void *handle;
    } u;
};

struct halide_filter_argument_t {
    const char *name;
    int32_t kind, dimensions;
    struct halide_type_t type;
    const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
    const int64_t *const *buffer_estimates;
};

struct halide_filter_metadata_t {
    int32_t version, num_arguments;
    const struct halide_filter_argument_t *arguments;
    const char *target, *name;
};

#ifdef __cplusplus
extern "C" {
#endif

/* These serve every library of the program. A setter returns what it replaces. */

/* The default handler prints the message to stderr, and returns. */
typedef void (*halide_error_handler_t)(void *user_context, const char *message);
halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler);
void halide_error(void *user_context, const char *message);
void halide_default_error(void *user_context, const char *message);

/* For print and tracing. The default writes to stdout. */
typedef void (*halide_print_t)(void *user_context, const char *text);
halide_print_t halide_set_custom_print(halide_print_t print);
void halide_print(void *user_context, const char *text);
void halide_default_print(void *user_context, const char *text);

/* The threads of one call. 0 means HL_NUM_THREADS, or else the cores that the process may use. */
int halide_set_num_threads(int count);
int halide_get_num_threads(void);

#ifdef __cplusplus
}
#endif

#endif /* LOOPC_HALIDE_TYPES */
