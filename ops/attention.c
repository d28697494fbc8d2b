#include "ops/attention.h"

#include <inttypes.h>

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };

/* `batches` is absent where they do not broadcast. */
oj_attention oj_attention_of(const oj_problem *p) {
    oj_attention at = {.queries = oj_size_from_end(&p->in[Q], 2),
                       .keys = oj_size_from_end(&p->in[K], 2),
                       .depth = oj_size_from_end(&p->in[Q], 1),
                       .value_depth = oj_size_from_end(&p->in[V], 1),
                       .causal = oj_flag(p, OJ_ATTENTION_IS_CAUSAL)};
    at.scale = p->attrs[OJ_ATTENTION_SCALE].is_set ? oj_float(p, OJ_ATTENTION_SCALE)
                                                   : 1 / sqrt((double)oj_max(at.depth, 1));
    for (int input = Q; input <= MASK; input++) at.own_batches[input] = oj_leading(&p->in[input], 2);
    oj_desc paired;
    if (oj_broadcast(&at.own_batches[Q], &at.own_batches[K], &paired) &&
        oj_broadcast(&paired, &at.own_batches[V], &at.batches))
        at.scores = oj_stack_of(&at.batches, at.queries, at.keys);
    return at;
}

static bool check_mask(const oj_problem *p, const oj_attention *at, oj_error *error) {
    const oj_desc *mask = &p->in[MASK];
    if (!mask->present) return true;
    if (at->causal) return oj_fail(error, "there is a mask and is_causal is true, expected only one of them");
    if (mask->dtype != OJ_BOOL && mask->dtype != p->dtype)
        return oj_fail(error, "mask is %s, expected bool, or %s like q", oj_dtype_names[mask->dtype],
                       oj_dtype_names[p->dtype]);
    if (!oj_expect_rank(p, MASK, 2, OJ_MAX_RANK, error)) return false;
    oj_desc paired, scores, both;
    oj_broadcast(&at->own_batches[Q], &at->own_batches[K], &paired);
    scores = oj_stack_of(&paired, at->queries, at->keys);
    return (oj_broadcast(mask, &scores, &both) && oj_same_shape(&both, &scores)) ||
           oj_fail(error, "mask has shape %s, expected one that broadcasts to %s (the product of q and k)",
                   oj_shape_text(mask).text, oj_shape_text(&scores).text);
}

static bool shapes(oj_problem *p, oj_error *error) {
    for (int input = Q; input <= V; input++)
        if (!oj_expect_rank(p, input, 2, OJ_MAX_RANK, error)) return false;
    oj_attention at = oj_attention_of(p);
    int64_t key_depth = oj_size_from_end(&p->in[K], 1), values = oj_size_from_end(&p->in[V], 2);
    if (key_depth != at.depth)
        return oj_fail(error, "the last axis of k has size %" PRId64 ", expected %" PRId64 " (that of q)",
                       key_depth, at.depth);
    if (values != at.keys)
        return oj_fail(error, "v has %" PRId64 " rows, expected %" PRId64 " (those of k)", values, at.keys);
    if (!at.batches.present)
        return oj_fail(error, "q, k and v have batches %s, %s and %s, expected sizes that are equal or 1",
                       oj_shape_text(&at.own_batches[Q]).text, oj_shape_text(&at.own_batches[K]).text,
                       oj_shape_text(&at.own_batches[V]).text);
    if (!oj_shape_fits(&at.scores))
        return oj_fail(error, "the scores would have shape %s, expected at most 2^40 elements",
                       oj_shape_text(&at.scores).text);
    if (!isfinite(at.scale)) return oj_fail(error, "scale is %g, expected a finite number", at.scale);
    p->out[0] = oj_stack_of(&at.batches, at.queries, at.value_depth);
    return check_mask(p, &at, error);
}

static double flops(const oj_problem *p) {
    oj_attention at = oj_attention_of(p);
    double products = (double)oj_count(&at.scores) * (double)oj_max(at.depth + at.value_depth, 1);
    return fmax(2 * products, (double)oj_count(&p->out[0]));
}

static void draw_problem(oj_problem *p, oj_draw *draw) {
    enum { QUERIES, KEYS, DEPTH, BATCHES };
    static const double scales[] = {1, 0.125, 0.3, 2.5, 0, -0.7};
    int64_t sizes[BATCHES + 3];
    int batch_rank = oj_draw_chance(draw, 0.6) ? 2 : (int)oj_draw_int(draw, 0, 3);
    oj_draw_sizes(draw, BATCHES + batch_rank, sizes);
    int64_t value_depth = oj_draw_chance(draw, 0.6) ? sizes[DEPTH] : oj_draw_int(draw, 1, sizes[DEPTH] + 2);
    oj_desc batches = oj_desc_make(p->dtype, batch_rank, sizes + BATCHES);
    double sharing = oj_draw_chance(draw, 0.25) ? 0.3 : 0;
    for (int input = Q; input <= V; input++) {
        oj_desc own = oj_draw_broadcast(draw, &batches, sharing);
        p->in[input] =
            oj_stack_of(&own, sizes[input == Q ? QUERIES : KEYS], input == V ? value_depth : sizes[DEPTH]);
    }
    if (oj_draw_chance(draw, 0.4))
        oj_set_float(p, OJ_ATTENTION_SCALE, oj_draw_among(draw, OJ_LENGTH(scales), scales));
    if (oj_flag(p, OJ_ATTENTION_IS_CAUSAL) || oj_draw_chance(draw, 0.3)) return;
    oj_desc own = oj_draw_broadcast(draw, &batches, 0.4);
    int64_t rows = oj_draw_chance(draw, 0.2) ? 1 : sizes[QUERIES];
    p->in[MASK] = oj_stack_of(&own, rows, oj_draw_chance(draw, 0.1) ? 1 : sizes[KEYS]);
    if (oj_draw_chance(draw, 0.5)) p->in[MASK].dtype = OJ_BOOL;
}

const oj_op oj_ops_attention[] = {
    {
        .name = "attention",
        .summary = "Scaled dot-product attention",
        .doc =
            "y = softmax(scale * q k' + mask) v, with the softmax over the keys. The leading axes of q, k "
            "and v broadcast. A bool mask hides the keys where it is false, and a floating one is added, so "
            "that -inf hides. A query that sees no key gives 0 and passes no gradient. A score of NaN or "
            "+inf "
            "makes its row NaN, and the gradients that the row touches unspecified. What a hidden infinity "
            "or NaN would touch is unspecified, since a kernel may multiply it by 0 or skip it. With "
            "`rounds_stages`, the weights and the gradient of the scores may be rounded to the dtype, and so "
            "may each batch's share of a broadcast input's gradient; the scores may not.",
        OJ_INPUTS({"q", "The queries, [..., L, E]", OJ_KEPT}, {"k", "The keys, [..., S, E]", OJ_KEPT},
                  {"v", "The values, [..., S, Ev]", OJ_KEPT | OJ_HOMOGENEOUS},
                  {"mask", "Bool, or of q's dtype. It has at least two axes and broadcasts to [..., L, S]",
                   OJ_OPTIONAL | OJ_ANY_DTYPE | OJ_KEPT}),
        OJ_OUTPUTS({"y", "[..., L, Ev]", OJ_KEPT}),
        OJ_ATTRS({"is_causal", "Query i sees keys 0 to i only. It excludes a mask", OJ_ATTR_BOOL, "false"},
                 {"scale", "The factor of the scores; default: 1 / sqrt(E)", OJ_ATTR_FLOAT}),
        .shapes = shapes,
        .flops = flops,
        .draw = draw_problem,
    },
    {0},
};
