#include "harness/search/symptom.h"

#include "base/random.h"
#include "ops/definition.h"

#include <ctype.h>

enum { GIST_LETTERS = 48, HUGE_FROM = 50, LONG_FROM = 256, VERY_LONG_FROM = 65535 };
static const double TINY_BELOW = 1e-5;

/* Attributes and the first inputs come first, by position. */
enum trait {
    FIRST_INPUT = OJ_MOST_DEFINED_ATTRS,
    HAS_NAN = FIRST_INPUT + 16,
    HAS_INFINITY,
    HAS_HUGE,
    HAS_TINY,
    EMPTY,
    LONG,
    VERY_LONG,
    LAYOUT,
    HALF,
    DOUBLE,
    INVALID,
    TRAIT_COUNT
};

static const char *const trait_names[TRAIT_COUNT] = {[HAS_NAN] = "NaN",
                                                     [HAS_INFINITY] = "an infinity",
                                                     [HAS_HUGE] = "large values",
                                                     [HAS_TINY] = "tiny values",
                                                     [EMPTY] = "an empty tensor",
                                                     [LONG] = "256 elements or more",
                                                     [VERY_LONG] = "65,535 elements or more",
                                                     [LAYOUT] = "strides or an offset",
                                                     [HALF] = "half precision",
                                                     [DOUBLE] = "f64",
                                                     [INVALID] = "an invalid call"};

static oj_traits trait_if(int trait, bool holds) {
    return (oj_traits)holds << trait;
}

uint64_t oj_gist(const char *message) {
    uint64_t hash = 0;
    bool in_number = false; /* which may be hexadecimal */
    for (int letters = 0; message && *message && letters < GIST_LETTERS; message++) {
        unsigned char c = (unsigned char)*message;
        in_number = isdigit(c) || (in_number && isalnum(c));
        if (in_number || !isalpha(c)) continue;
        hash = oj_random(hash, c);
        letters++;
    }
    return hash;
}

uint64_t oj_symptom(const oj_finding *finding) {
    bool is_error = finding->fault == OJ_FAULT_ERROR || finding->fault == OJ_FAULT_DEVICE_ERROR;
    uint64_t hash = is_error ? oj_gist(finding->message) : 0;
    hash = oj_random(oj_random(oj_random(hash, finding->verdict), finding->fault), finding->phase);
    /* One overrun may reach a canary or a fence, of this tensor or that, as the sizes fall. */
    if (finding->fault == OJ_FAULT_OUT_OF_BOUNDS) return hash;
    hash = oj_random_key(hash, finding->tensor ? finding->tensor : "");
    return oj_random_key(hash, finding->signal ? finding->signal : "");
}

static oj_traits of_value(double value) {
    return trait_if(HAS_NAN, isnan(value)) | trait_if(HAS_INFINITY, isinf(value)) |
           trait_if(HAS_HUGE, isfinite(value) && fabs(value) >= HUGE_FROM) |
           trait_if(HAS_TINY, value != 0 && fabs(value) < TINY_BELOW);
}

static oj_traits of_data(const oj_tensor_spec *spec) {
    const oj_fill *fill = &spec->fill;
    oj_traits traits = 0;
    for (int64_t i = 0; spec->values && i < oj_count(&spec->desc); i++)
        traits |= of_value(oj_at(spec->values, i));
    if (spec->values) return traits;
    for (int i = 0; i < fill->choice_count; i++) traits |= of_value(fill->choices[i]);
    for (int i = 0; i < fill->patch_count; i++) traits |= of_value(fill->patches[i].value);
    return traits | of_value(fill->a) | (fill->kind == OJ_FILL_RAMP ? 0 : of_value(fill->b));
}

static oj_traits of_size(const oj_desc *desc) {
    return trait_if(EMPTY, desc->present && oj_count(desc) == 0) |
           trait_if(LONG, oj_count(desc) >= LONG_FROM) |
           trait_if(VERY_LONG, oj_count(desc) >= VERY_LONG_FROM);
}

oj_traits oj_traits_of(const oj_draft *s, oj_probe probe) {
    const oj_problem *p = &s->problem;
    oj_traits traits = trait_if(LAYOUT, probe == OJ_PROBE_LAYOUT || probe == OJ_PROBE_ALIGN) |
                       trait_if(HALF, oj_is_half(p->dtype)) | trait_if(DOUBLE, p->dtype == OJ_F64) |
                       (s->invalid ? trait_if(INVALID, true) : of_size(&p->out[0]));
    for (int i = 0; p->op->attrs[i].name; i++)
        traits |= trait_if(i, !(p->op->attrs[i].flags & OJ_REQUIRED) && !oj_attr_is_default(p, i));
    for (int i = 0; p->op->inputs[i].name && FIRST_INPUT + i < HAS_NAN; i++)
        traits |= trait_if(FIRST_INPUT + i, p->in[i].present && (p->op->inputs[i].flags & OJ_OPTIONAL));
    for (const oj_tensor_spec *spec = s->tensors; spec < s->tensors + oj_draft_tensor_count(s); spec++) {
        traits |= of_size(&spec->desc) | trait_if(LAYOUT, spec->layout.kind != OJ_CONTIGUOUS);
        if (oj_count(&spec->desc) && oj_is_real(spec->desc.dtype)) traits |= of_data(spec);
    }
    return traits;
}

oj_traits oj_without_dtype(oj_traits traits) {
    return traits & ~(trait_if(HALF, true) | trait_if(DOUBLE, true));
}

const char *oj_traits_text(oj_arena *arena, const oj_op *op, oj_traits traits) {
    if (traits & trait_if(VERY_LONG, true)) traits &= ~trait_if(LONG, true);
    oj_text text = {0};
    for (int trait = 0; trait < TRAIT_COUNT; trait++) {
        if (!(traits & trait_if(trait, true))) continue;
        const char *name = trait < FIRST_INPUT ? op->attrs[trait].name
                           : trait < HAS_NAN   ? op->inputs[trait - FIRST_INPUT].name
                                               : trait_names[trait];
        oj_text_add(&text, "%s%s", text.length ? ", " : "", name);
    }
    return oj_text_finish(&text, arena);
}
