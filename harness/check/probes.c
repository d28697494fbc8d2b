#include "harness/check/probes.h"

#include "base/random.h"
#include "harness/case/bits.h"
#include "harness/check/examine.h"
#include "harness/check/faults.h"

/* By the elements of a call's inputs and results together. docs/faults.md states the rule. */
enum { THINNED_FROM = 1 << 17, UNPROBED_FROM = 1 << 24 };

/* Of a backend that compiles, one check in so many gets the probes that make it compile again. */
enum { COMPILED_SAMPLE = 16 };

typedef struct prober {
    oj_trial *first;
    oj_call_data *call_data;
    oj_probe probe;
    bool thinned;
    bool ended; /* by a fault that would be costly to meet in each of the probe's other runs */
    oj_arena arena;
} prober;

/* The upstream gradients count among the other inputs. */
enum tensor_groups { FIRST_INPUT = 1, OTHER_INPUTS = 2, RESULTS = 4, INPUTS = 3, ALL_TENSORS = 7 };

/* Up to this many gradients, every subset is tried. Of more, this many are tried alone. */
enum { MOST_COMBINED = 4 };

static int slot_count(const prober *pr) {
    return oj_slot_count(pr->first->oracle->p->op);
}

static unsigned group_of(const prober *pr, int slot) {
    const oj_op *op = pr->first->oracle->p->op;
    if (slot >= oj_result_slot(op, 0) && slot < oj_upstream_slot(op, 0)) return RESULTS;
    return slot == oj_input_slot(0) ? FIRST_INPUT : OTHER_INPUTS;
}

/* The first run's setup, with layouts that may be changed. */
static oj_setup own_layouts(prober *pr) {
    oj_setup setup = pr->first->setup;
    setup.layouts = oj_duplicate(&pr->arena, setup.layouts, sizeof(oj_layout) * (size_t)slot_count(pr));
    return setup;
}

/* Probes go on after a fault, or one that is listed as known would hide the next. */
static bool is_over(const oj_check *check) {
    return check->aborted || check->device_lost || (check->worker_replaced && check->settings->terse);
}

static bool repeats_bits(oj_trial *t, oj_phase phase, const oj_trial *first) {
    if (t->support[OJ_FORWARD].uses_atomics || t->support[phase].uses_atomics)
        return oj_examine(t, phase, first);
    oj_finding *fault = oj_trial_run(t, phase);
    oj_set results = oj_trial_results(t, phase);
    OJ_FOR_EACH(i, &results) {
        if (fault || !first->got[i].data || oj_same_bits(&first->got[i], &t->got[i])) continue;
        if (!oj_check_to_host(t->check, &first->got[i], 1, first->arena) ||
            !oj_check_to_host(t->check, &t->got[i], 1, t->arena))
            return false;
        oj_disagreement d = oj_compare(&first->got[i], &t->got[i]);
        if (!d.count) continue;
        const char *name = oj_result_name(t->check->records, t->oracle->p->op, i);
        fault = oj_new_fault(t, OJ_FAULT_NONDETERMINISTIC, phase,
                             "%s%s was %.17g and then %.17g, and the backend declares no atomics", name,
                             oj_index_text(&t->got[i].desc, d.first).text, oj_at(&first->got[i], d.first),
                             oj_at(&t->got[i], d.first));
        fault->tensor = name;
        fault->count = d.count;
        fault->total = oj_count(&t->got[i].desc);
    }
    if (!fault) return true;
    oj_record(t, fault);
    if (fault->fault == OJ_FAULT_NONDETERMINISTIC && !t->check->settings->terse)
        oj_examine_results(t, phase, first);
    return false;
}

static bool run_phase(const prober *pr, oj_trial *t, oj_phase phase) {
    if (!t->declined[phase] && pr->probe == OJ_PROBE_EXACT && (t->support[phase].arithmetic & OJ_TRANSFORM))
        t->declined[OJ_BACKWARD] = t->declined[phase] = "a transform algorithm is not exact on integers";
    bool sound =
        t->declined[phase] || (pr->probe == OJ_PROBE_REPEAT ? repeats_bits : oj_examine)(t, phase, pr->first);
    if (t->declined[phase])
        oj_check_skip(t->check, oj_probe_names[pr->probe],
                      oj_format(t->arena, "%s: %s", t->change, t->declined[phase]));
    return sound;
}

static void try_on(prober *pr, oj_oracle *oracle, const oj_setup *setup, const char *change) {
    if (pr->ended || is_over(pr->first->check)) return;
    oj_arena scratch = {0};
    oj_trial t = oj_trial_again(pr->first, &scratch);
    t.oracle = oracle;
    t.setup = *setup;
    t.probe = pr->probe;
    t.change = change;
    t.costly = false;
    bool same_call = pr->probe == OJ_PROBE_REPEAT || pr->probe == OJ_PROBE_STREAM; /* the support is known */
    bool failed = !(same_call || oj_examine_support(&t)) || !run_phase(pr, &t, OJ_FORWARD);
    if (!failed && oj_set_any(&t.setup.grads) && oj_trial_has_backward(pr->first) &&
        !t.declined[OJ_FORWARD] && t.got[0].data)
        failed = !run_phase(pr, &t, OJ_BACKWARD);
    bool whole = !t.declined[OJ_FORWARD] && !(t.declined[OJ_BACKWARD] && oj_trial_has_backward(pr->first));
    if (whole || failed) t.check->result->probes |= OJ_BIT(pr->probe);
    pr->ended = failed && (t.costly || t.check->settings->terse);
    oj_arena_free(&scratch);
}

static void try_setup(prober *pr, const oj_setup *setup, const char *change) {
    try_on(pr, pr->first->oracle, setup, change);
}

static void try_grads(prober *pr, const oj_set *grads) {
    int count = oj_set_size(grads);
    if ((count && !oj_trial_has_backward(pr->first)) || (pr->thinned && count != 1)) return;
    oj_setup setup = pr->first->setup;
    setup.grads = *grads;
    oj_text text = {0};
    OJ_FOR_EACH(i, grads)
    oj_text_add(&text, "%sgrad.%s", text.length ? " and " : "only ",
                pr->first->oracle->p->op->inputs[i].name);
    try_setup(pr, &setup, count ? oj_text_finish(&text, &pr->arena) : "no gradient");
}

static void probe_grads(prober *pr) {
    int count = 0, *inputs = OJ_NEW(&pr->arena, int, pr->first->oracle->p->op->input_count);
    OJ_FOR_EACH(i, &pr->first->setup.grads) inputs[count++] = i;
    for (int subset = count > MOST_COMBINED ? 0 : (1 << count) - 2; subset >= 0; subset--) {
        oj_set grads = {0};
        for (int k = 0; subset >> k; k++)
            if (subset >> k & 1) oj_set_add(&grads, inputs[k]);
        try_grads(pr, &grads);
    }
    for (int k = 0; k < MOST_COMBINED && count > MOST_COMBINED; k++) {
        oj_set alone = oj_set_of(inputs[k * (count - 1) / (MOST_COMBINED - 1)]);
        try_grads(pr, &alone);
    }
}

/* Gives the layout to each tensor of `groups` that can have it, and runs if that moves an element. */
static void try_layout(prober *pr, oj_layout_kind kind, unsigned groups, const char *change) {
    oj_setup setup = own_layouts(pr);
    bool moved = false;
    for (int slot = 0; slot < slot_count(pr); slot++) {
        const oj_desc *desc = oj_trial_desc(pr->first, slot);
        if (!(groups & group_of(pr, slot)) || !desc || !oj_layout_applies(kind, desc->rank)) continue;
        int64_t before[OJ_MAX_RANK], after[OJ_MAX_RANK];
        oj_layout_strides(&setup.layouts[slot], desc, before);
        setup.layouts[slot] = (oj_layout){.kind = kind};
        oj_layout_strides(&setup.layouts[slot], desc, after);
        moved |= oj_count(desc) > 1 && memcmp(before, after, sizeof *after * (size_t)desc->rank) != 0;
    }
    if (moved) try_setup(pr, &setup, change);
}

/* As in x[..., :n], a slice of wider rows. No two tensors are padded alike, so none can borrow another's
 * strides. */
static void try_padded_rows(prober *pr, unsigned groups, const char *change) {
    oj_setup setup = own_layouts(pr);
    int64_t padding = 0;
    for (int slot = 0; slot < slot_count(pr); slot++) {
        const oj_desc *desc = oj_trial_desc(pr->first, slot);
        if ((groups & group_of(pr, slot)) && desc)
            padding += oj_layout_pad_rows(&setup.layouts[slot], desc, 3 + padding);
    }
    if (padding) try_setup(pr, &setup, change);
}

/* The first input and the others are sliced apart, for a kernel that looks at only one tensor's strides. */
static void probe_layout(prober *pr) {
    try_layout(pr, OJ_CHANNELS_LAST, ALL_TENSORS, "every tensor channels_last");
    try_padded_rows(pr, INPUTS, "the inputs' rows padded");
    if (pr->thinned) {
        try_layout(pr, OJ_STRIDED, INPUTS, "the inputs strided");
        return;
    }
    try_layout(pr, OJ_TRANSPOSED, INPUTS, "the inputs transposed");
    try_layout(pr, OJ_STRIDED, FIRST_INPUT, "the first input strided");
    try_layout(pr, OJ_STRIDED, OTHER_INPUTS, "all inputs but the first strided");
    try_layout(pr, OJ_STRIDED, RESULTS, "the results strided");
    try_padded_rows(pr, RESULTS, "the results' rows padded");
    oj_setup setup = own_layouts(pr);
    oj_oracle *broadcast = oj_broadcast_data(pr->call_data, pr->first->check, setup.layouts);
    if (broadcast) try_on(pr, broadcast, &setup, "the inputs broadcast with stride 0");
}

static void probe_align(prober *pr) {
    oj_setup setup = pr->first->setup;
    bool has_gap = false;
    for (int slot = 0; slot < slot_count(pr); slot++) {
        const oj_desc *desc = oj_trial_desc(pr->first, slot);
        has_gap |= desc && (oj_bytes(desc) % 16 || setup.layouts[slot].kind != OJ_CONTIGUOUS);
    }
    setup.placement = OJ_END_FLUSH;
    if (has_gap) try_setup(pr, &setup, "each tensor's end against an unmapped page");
    setup.placement = OJ_START_FLUSH;
    try_setup(pr, &setup, "each tensor's start against an unmapped page");
    setup.placement = OJ_SHIFTED;
    try_setup(pr, &setup, "each pointer moved by one element");
}

static void probe_repeat(prober *pr) {
    oj_setup setup = pr->first->setup;
    setup.patterns = oj_finite_patterns;
    try_setup(pr, &setup, "again, with other poison");
}

static void probe_exact(prober *pr) {
    oj_setup setup = own_layouts(pr);
    for (int slot = 0; slot < slot_count(pr); slot++) /* explicit strides may make elements overlap */
        if (setup.layouts[slot].kind == OJ_EXPLICIT) setup.layouts[slot] = (oj_layout){0};
    const oj_case_data *case_data = pr->first->check->case_data;
    const oj_set *fixed = pr->first->check->settings->fixed;
    if (fixed && oj_set_any(fixed)) return; /* its sums are exact only if every factor is an integer */
    oj_oracle *integers =
        oj_small_integers(pr->call_data, oj_random_key(case_data->seed, case_data->c->name), case_data->home);
    if (integers) try_on(pr, integers, &setup, "small integers");
}

static void probe_values(prober *pr) {
    oj_oracle *redrawn = oj_redrawn_values(pr->first, &pr->arena);
    const oj_settings *settings = pr->first->check->settings;
    if (!redrawn) return;
    if (settings->before_redrawn) settings->before_redrawn(settings->witness_context, redrawn);
    try_on(pr, redrawn, &pr->first->setup, "the floating inputs redrawn at their own scale");
}

static void probe_adjoint(prober *pr) {
    if (oj_probe_adjoint(pr->first)) pr->first->check->result->probes |= OJ_BIT(OJ_PROBE_ADJOINT);
}

static void probe_stream(prober *pr) {
    oj_setup setup = pr->first->setup;
    setup.late = true;
    if (pr->first->worker->pool->profile.has_streams)
        try_setup(pr, &setup, "a stream whose inputs arrive late");
    else if (pr->first->worker->pool->profile.device_count)
        oj_check_skip(pr->first->check, "stream",
                      "the device cannot delay a stream, as under CUDA_LAUNCH_BLOCKING");
}

void oj_run_probes(oj_trial *first, oj_call_data *call_data) {
    /* `repeat` comes first, so that a race is not taken for the work of what another probe changed. */
    static const struct {
        oj_probe probe;
        void (*run)(prober *);
        bool on_every_variant, changes_the_kernel;
    } probes[] = {{OJ_PROBE_REPEAT, probe_repeat, true},        {OJ_PROBE_ADJOINT, probe_adjoint, true},
                  {OJ_PROBE_EXACT, probe_exact, true},          {OJ_PROBE_VALUES, probe_values, true},
                  {OJ_PROBE_STREAM, probe_stream, false},       {OJ_PROBE_GRADS, probe_grads, false, true},
                  {OJ_PROBE_LAYOUT, probe_layout, false, true}, {OJ_PROBE_ALIGN, probe_align, false, true}};
    oj_check *check = first->check;
    const oj_problem *p = first->oracle->p;
    int64_t elements = 0;
    for (int slot = 0; slot < oj_result_slot(p->op, p->op->output_count); slot++)
        elements += oj_trial_desc(first, slot) ? oj_count(oj_trial_desc(first, slot)) : 0;
    bool is_default = strcmp(first->variant, oj_pool_variants(first->worker->pool, p->op)->names[0]) == 0;
    bool is_spared = first->support[OJ_FORWARD].compiles && check->settings->probes == OJ_ALL_PROBES &&
                     oj_random_below(oj_random_key(0, check->result->id), COMPILED_SAMPLE) != 0;

    for (int i = 0; i < OJ_LENGTH(probes); i++) {
        if (!(check->settings->probes & OJ_BIT(probes[i].probe))) continue;
        prober pr = {first, call_data, probes[i].probe, elements > THINNED_FROM};
        const char *name = oj_probe_names[pr.probe];
        if (is_over(check))
            oj_check_skip(check, name, "a fault ended the check");
        else if (elements > UNPROBED_FROM && pr.probe != OJ_PROBE_VALUES)
            oj_check_skip(check, name, "the call has more than 2^24 elements");
        else if (pr.thinned && !is_default && !probes[i].on_every_variant)
            oj_check_skip(check, name, "beyond 2^17 elements it runs only on the default variant");
        else if (is_spared && probes[i].changes_the_kernel)
            oj_check_skip(check, name,
                          "the backend compiles, so it runs on one check in 16 unless it is named");
        else
            probes[i].run(&pr);
        oj_arena_free(&pr.arena);
    }
}
