#include "ops/attention.h"

#include <inttypes.h>

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };

enum { TOP_LEFT, BOTTOM_RIGHT };

static const char *const diagonals[] = {"top_left", "bottom_right", NULL};

static int64_t heads_of(const oj_desc *desc) {
    return desc->present ? oj_size_from_end(desc, 3) : 1;
}

static int64_t group_of(const oj_desc *in) {
    int64_t heads = heads_of(&in[Q]), shared = oj_max(heads_of(&in[K]), heads_of(&in[V]));
    for (int input = Q; input <= MASK; input++)
        if (in[input].rank == OJ_MAX_RANK) return 1;
    return shared > 1 && heads > shared && heads % shared == 0 ? heads / shared : 1;
}

static oj_desc split_heads(const oj_desc *desc, int64_t group, int64_t all_heads) {
    if (group == 1 || desc->rank < 3) return *desc;
    oj_desc split = oj_leading(desc, 2);
    int64_t inner = heads_of(desc) == all_heads ? group : 1;
    split.shape[split.rank - 1] /= inner;
    split.shape[split.rank++] = inner;
    return oj_stack_of(&split, oj_size_from_end(desc, 2), oj_size_from_end(desc, 1));
}

static oj_desc join_heads(oj_desc batches, int64_t group) {
    if (group == 1) return batches;
    batches.rank--;
    batches.shape[batches.rank - 1] *= group;
    return batches;
}

static oj_band band_of(const oj_problem *p, int64_t queries, int64_t keys) {
    const oj_attr *window = &p->attrs[OJ_ATTENTION_WINDOW];
    int64_t diagonal = oj_int(p, OJ_ATTENTION_DIAGONAL) == BOTTOM_RIGHT ? keys - queries : 0;
    int64_t left = window->is_set ? oj_attr_int_at(window, 0) : -1;
    int64_t right = window->is_set ? oj_attr_int_at(window, 1) : -1;
    if (oj_flag(p, OJ_ATTENTION_IS_CAUSAL)) right = 0;
    return (oj_band){left < 0 ? -queries : oj_max(diagonal - left, -queries),
                     right < 0 ? keys : oj_min(diagonal + right, keys)};
}

/* `batches` is absent where they do not broadcast. */
oj_attention oj_attention_of(const oj_problem *p) {
    oj_attention at = {.queries = oj_size_from_end(&p->in[Q], 2),
                       .keys = oj_size_from_end(&p->in[K], 2),
                       .depth = oj_size_from_end(&p->in[Q], 1),
                       .value_depth = oj_size_from_end(&p->in[V], 1),
                       .group = group_of(p->in)};
    at.scale = p->attrs[OJ_ATTENTION_SCALE].is_set ? oj_float(p, OJ_ATTENTION_SCALE)
                                                   : 1 / sqrt((double)oj_max(at.depth, 1));
    at.softcap = p->attrs[OJ_ATTENTION_SOFTCAP].is_set ? oj_float(p, OJ_ATTENTION_SOFTCAP) : 0;
    at.band = band_of(p, at.queries, at.keys);
    for (int input = Q; input <= MASK; input++) {
        at.shapes[input] = split_heads(&p->in[input], at.group, heads_of(&p->in[Q]));
        at.own_batches[input] = oj_leading(&at.shapes[input], 2);
    }
    oj_desc paired;
    if (oj_broadcast(&at.own_batches[Q], &at.own_batches[K], &paired) &&
        oj_broadcast(&paired, &at.own_batches[V], &at.batches))
        at.scores = oj_stack_of(&at.batches, at.queries, at.keys);
    return at;
}

static bool is_wide_mask(const oj_desc *in) {
    return in[MASK].present && in[MASK].dtype == OJ_F32 && oj_is_half(in[Q].dtype);
}

static const char *added_inputs(const oj_desc *in) {
    return group_of(in) > 1 ? "grouped heads" : is_wide_mask(in) ? "an f32 mask beside half inputs" : NULL;
}

static bool check_mask(const oj_problem *p, const oj_attention *at, oj_error *error) {
    const oj_desc *mask = &p->in[MASK];
    if (!mask->present) return true;
    if (oj_flag(p, OJ_ATTENTION_IS_CAUSAL))
        return oj_fail(error, "there is a mask and is_causal is true, expected only one of them; a window of "
                              "[-1, 0] is causal and takes a mask");
    if (mask->dtype != OJ_BOOL && mask->dtype != p->dtype && !is_wide_mask(p->in))
        return oj_fail(error, "mask is %s, expected bool, %sor %s like q", oj_dtype_names[mask->dtype],
                       oj_is_half(p->dtype) ? "f32, " : "", oj_dtype_names[p->dtype]);
    if (!oj_expect_rank(p, MASK, 2, OJ_MAX_RANK, error)) return false;
    oj_desc paired, scores, both;
    oj_broadcast(&at->own_batches[Q], &at->own_batches[K], &paired);
    paired = join_heads(paired, at->group);
    scores = oj_stack_of(&paired, at->queries, at->keys);
    return (oj_broadcast(mask, &scores, &both) && oj_same_shape(&both, &scores)) ||
           oj_fail(error, "mask has shape %s, expected one that broadcasts to %s (the product of q and k)",
                   oj_shape_text(mask).text, oj_shape_text(&scores).text);
}

static bool check_attributes(const oj_problem *p, const oj_attention *at, oj_error *error) {
    if (!isfinite(at->scale)) return oj_fail(error, "scale is %g, expected a finite number", at->scale);
    if (p->attrs[OJ_ATTENTION_SOFTCAP].is_set && !(at->softcap >= 1e-30 && at->softcap <= 1e30))
        return oj_fail(error, "softcap is %g, expected 1e-30 to 1e30; leave it out for none", at->softcap);
    return oj_expect_per_axis(p, OJ_ATTENTION_WINDOW, 2, -1, error);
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
        return oj_fail(
            error,
            "q, k and v have shapes %s, %s and %s, expected batches that are equal or 1, and heads of "
            "q that are a multiple of those of k and v",
            oj_shape_text(&p->in[Q]).text, oj_shape_text(&p->in[K]).text, oj_shape_text(&p->in[V]).text);
    if (!oj_shape_fits(&at.scores))
        return oj_fail(error, "the scores would have shape %s, expected at most 2^40 elements",
                       oj_shape_text(&at.scores).text);
    oj_desc batches = join_heads(at.batches, at.group);
    p->out[OJ_ATTENTION_Y] = oj_stack_of(&batches, at.queries, at.value_depth);
    if (oj_flag(p, OJ_ATTENTION_RETURN_LSE))
        p->out[OJ_ATTENTION_LSE] =
            oj_desc_make(oj_compute_dtype(p->dtype), batches.rank + 1, p->out[OJ_ATTENTION_Y].shape);
    return check_attributes(p, &at, error) && check_mask(p, &at, error);
}

static double flops(const oj_problem *p) {
    oj_attention at = oj_attention_of(p);
    double products = (double)oj_count(&at.scores) * (double)oj_max(at.depth + at.value_depth, 1);
    return fmax(2 * products, (double)oj_count(&p->out[0]));
}

static void draw_added(oj_problem *p, oj_draw *draw) {
    static const double caps[] = {0.3, 1, 5, 50};
    int64_t heads = heads_of(&p->in[Q]), group = oj_draw_int(draw, 2, 4);
    if (p->in[Q].rank > 2 && heads == heads_of(&p->in[K]) && heads == heads_of(&p->in[V]) &&
        oj_draw_chance(draw, 0.6)) {
        p->in[Q].shape[p->in[Q].rank - 3] *= group;
        if (heads_of(&p->in[MASK]) > 1) p->in[MASK].shape[p->in[MASK].rank - 3] *= group;
    }
    if (oj_draw_chance(draw, 0.5))
        oj_draw_per_axis(p, draw, OJ_ATTENTION_WINDOW, 2, -1,
                         oj_draw_chance(draw, 0.5) ? 2 : oj_size_from_end(&p->in[K], 2));
    if (oj_draw_chance(draw, 0.4))
        oj_set_float(p, OJ_ATTENTION_SOFTCAP, oj_draw_among(draw, OJ_LENGTH(caps), caps));
    if (p->in[MASK].present && oj_is_half(p->in[MASK].dtype) && oj_draw_chance(draw, 0.5))
        p->in[MASK].dtype = OJ_F32;
}

static void draw_first_revision(oj_problem *p, oj_draw *draw) {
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

/* Half of the calls are ones that any backend can be given. */
static void draw_problem(oj_problem *p, oj_draw *draw) {
    draw_first_revision(p, draw);
    if (oj_draw_chance(draw, 0.5)) {
        draw_added(p, draw);
        return;
    }
    oj_set_int(p, OJ_ATTENTION_DIAGONAL, TOP_LEFT);
    oj_set_int(p, OJ_ATTENTION_RETURN_LSE, false);
}

const oj_op oj_ops_attention[] = {
    {
        .name = "attention",
        .summary = "Scaled dot-product attention",
        .doc =
            "y = softmax(scale * q k' + mask) v, with the softmax over the keys. The leading axes of q, k "
            "and v broadcast. The third axis from the end holds the heads: where q has g times as many as k "
            "and v, its head h takes their head h / g. A bool mask hides the keys where it is false, and a "
            "floating one is added, so "
            "that -inf hides. A query that sees no key gives 0 and passes no gradient. A score of NaN or "
            "+inf makes its row NaN, and the gradients that the row touches unspecified. What a hidden "
            "infinity "
            "or NaN would touch is unspecified, since a kernel may multiply it by 0 or skip it. With "
            "`rounds_stages`, the weights and the gradient of the scores may be rounded to the dtype, and so "
            "may each batch's share of a broadcast input's gradient; the scores may not.",
        OJ_INPUTS({"q", "The queries, [..., L, E]", OJ_KEPT}, {"k", "The keys, [..., S, E]", OJ_KEPT},
                  {"v", "The values, [..., S, Ev]", OJ_KEPT | OJ_HOMOGENEOUS},
                  {"mask",
                   "Bool, of q's dtype, or f32 beside a half type. It has at least two axes and broadcasts "
                   "to [..., L, S]",
                   OJ_OPTIONAL | OJ_ANY_DTYPE | OJ_KEPT}),
        OJ_OUTPUTS({"y", "[..., L, Ev]", OJ_KEPT},
                   {"lse", "With return_lse, the log of each query's sum of exp(score), [..., L], in f32 "
                           "beside a half type. It is -inf where no key is seen, and has no gradient"}),
        OJ_ATTRS({"is_causal", "A query sees the keys up to the diagonal only. It excludes a mask",
                  OJ_ATTR_BOOL, "false"},
                 {"scale", "The factor of the scores; default: 1 / sqrt(E)", OJ_ATTR_FLOAT},
                 {"diagonal", "Where is_causal and window put query i: at key i, or at key i + S - L",
                  OJ_ATTR_ENUM, "top_left", diagonals, OJ_ADDED},
                 {"window",
                  "How many keys a query sees to the left and to the right of the diagonal; -1 is no limit",
                  OJ_ATTR_INTS, .flags = OJ_ADDED},
                 {"softcap", "Before the mask, a scaled score s becomes softcap * tanh(s / softcap)",
                  OJ_ATTR_FLOAT, .flags = OJ_ADDED},
                 {"return_lse", "Whether lse is computed", OJ_ATTR_BOOL, "false", .flags = OJ_ADDED}),
        .shapes = shapes,
        .flops = flops,
        .draw = draw_problem,
        .added_inputs = added_inputs,
    },
    {0},
};
