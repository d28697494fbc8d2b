#include "harness/case/spelling.h"

#include "base/json.h"

#include <inttypes.h>
#include <strings.h>

const char *const oj_fill_names[] = {"uniform", "normal", "integers", "const", "ramp", "choice", NULL};

static const char *const modules[] = {"torch.", "numpy.", "np.", "paddle.", "jax.numpy.", "jnp.", "tf."};

/* A bare "float" or "int" is missing on purpose: NumPy and PyTorch disagree on their width. */
static const char *const spellings[OJ_DTYPE_COUNT][6] = {
    [OJ_F32] = {"float32", "fp32", "single", "torch.float"},
    [OJ_F64] = {"float64", "fp64", "double"},
    [OJ_F16] = {"float16", "fp16", "half"},
    [OJ_BF16] = {"bfloat16"},
    [OJ_I32] = {"int32", "torch.int"},
    [OJ_I64] = {"int64", "long"},
    [OJ_U8] = {"uint8"},
    [OJ_BOOL] = {"bool", "bool_", "boolean"},
    [OJ_I8] = {"int8"},
    [OJ_E4M3FN] = {"float8_e4m3fn", "float8e4m3fn", "e4m3", "float8e4nv"},
    [OJ_E5M2] = {"float8_e5m2", "float8e5m2", "float8e5"},
    [OJ_E8M0] = {"float8_e8m0fnu", "float8e8m0", "ue8m0"},
    [OJ_E2M1X2] = {"float4_e2m1fn_x2", "float4e2m1", "e2m1"},
    [OJ_I4X2] = {"int4x2", "int4"},
    [OJ_U4X2] = {"uint4x2", "uint4", "quint4x2"},
};

const char *oj_dtype_spelling(const char *word) {
    const char *bare = word;
    for (int i = 0; i < OJ_LENGTH(modules); i++)
        if (strncasecmp(word, modules[i], strlen(modules[i])) == 0) bare = word + strlen(modules[i]);
    for (int dtype = 0; dtype < OJ_DTYPE_COUNT; dtype++)
        if (oj_find_word(bare, spellings[dtype]) >= 0 || oj_find_word(word, spellings[dtype]) >= 0)
            return oj_dtype_names[dtype];
    return word;
}

static void add_numbers(oj_text *text, const double *values, int count) {
    oj_text_add(text, "[");
    for (int i = 0; i < count; i++) {
        if (i > 0) oj_text_add(text, ",");
        oj_json_add_number(text, values[i]);
    }
    oj_text_add(text, "]");
}

static void add_kind(oj_text *text, const oj_fill *fill) {
    oj_text_add(text, "\"%s\":", oj_fill_names[fill->kind]);
    if (fill->kind == OJ_FILL_CONST)
        oj_json_add_number(text, fill->a);
    else if (fill->kind == OJ_FILL_CHOICE)
        add_numbers(text, fill->choices, fill->choice_count);
    else
        add_numbers(text, (double[]){fill->a, fill->b}, 2);
    if (fill->kind != OJ_FILL_INTEGERS || oj_fill_scale(fill) == 1) return;
    oj_text_add(text, ",\"scale\":");
    oj_json_add_number(text, fill->scale);
}

void oj_add_fill(oj_text *text, const oj_fill *fill, bool with_kind) {
    oj_text_add(text, "{");
    if (with_kind) add_kind(text, fill);
    for (int i = 0; i < fill->patch_count; i++) {
        const oj_patch *patch = &fill->patches[i];
        oj_text_add(text, "%s[%" PRId64 ",",
                    i > 0       ? ","
                    : with_kind ? ",\"set\":["
                                : "\"set\":[",
                    patch->first);
        oj_json_add_number(text, patch->value);
        if (patch->count != 1) oj_text_add(text, ",%" PRId64, patch->count);
        oj_text_add(text, "]");
    }
    oj_text_add(text, fill->patch_count > 0 ? "]}" : "}");
}
