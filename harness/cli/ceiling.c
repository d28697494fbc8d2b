#include "harness/cli/ceiling.h"

#include "base/locate.h"

typedef struct ceiling {
    bool needed;
    double bytes, flops, tensor_flops; /* a microsecond; the last in a half type on tensor cores */
} ceiling;

/* A truncating accumulator is the mark of tensor cores, which take TF32 at half their rate. */
static double flops_ceiling(const ceiling *top, unsigned arithmetic) {
    if (!(arithmetic & (OJ_TRUNCATES | OJ_TF32)) || top->tensor_flops == 0) return top->flops;
    return arithmetic & OJ_TF32 ? top->tensor_flops / 2 : top->tensor_flops;
}

static bool on_device(const oj_session *session, const char *backend) {
    for (size_t i = 0; i < session->backend_count; i++)
        if (strcmp(session->backends[i].pool.profile.name, backend) == 0)
            return session->backends[i].pool.profile.device_count > 0;
    return false;
}

/* A case tagged large is for the devices, and any other for the host. */
static bool measure_case(oj_scope *scope, const oj_case *c, ceiling *top, oj_error *error) {
    for (size_t i = 0; i < scope->session.backend_count; i++) {
        const oj_session_backend *b = &scope->session.backends[i];
        if (b->not_run || (b->pool.profile.device_count > 0) != c->large) continue;
        const char *only = oj_format(&scope->arena, "*@%s", b->pool.profile.name);
        scope->session.filters = &only;
        scope->session.filter_count = 1;
        oj_results results;
        if (!oj_session_check(&scope->session, c, NULL, &scope->arena, &results, error)) return false;
        for (const oj_result *r = results.items; r < results.items + results.count; r++) {
            if (!r->timing || r->findings || (r->arithmetic & OJ_TF32)) continue;
            top->bytes = fmax(top->bytes, r->timing->bytes[OJ_FORWARD] / r->timing->microseconds[OJ_FORWARD]);
            double *flops = r->arithmetic & OJ_TRUNCATES ? &top->tensor_flops : &top->flops;
            *flops = fmax(*flops, r->timing->flops[OJ_FORWARD] / r->timing->microseconds[OJ_FORWARD]);
        }
    }
    return true;
}

static bool measure(const oj_settings *settings, ceiling *ceilings, oj_error *error) {
    oj_scope scope = {.session.settings = *settings};
    scope.session.settings.unjudged = true;
    scope.session.settings.probes = 0;
    const char *path = oj_format(&scope.arena, "%s/bench/ceiling.json", oj_locate()->data);
    const char **names = oj_builtin_backends(&scope.arena);
    bool ok = oj_scope_plan(&scope, &(oj_scope_options){.large = true}, (oj_words){&path, 1}, error);
    for (; ok && *names; names++) {
        if (strcmp(*names, "cudnn") == 0) continue; /* its matmul uses tensor cores without saying so */
        const char *name = oj_format(&scope.arena, "%s/default", *names);
        oj_error cannot_start;
        bool started = oj_session_open(&scope.session, &name, 1, &cannot_start);
        for (size_t i = 0; i < scope.plan.count && started && ok; i++) {
            oj_case c;
            ok = oj_resolve(scope.plan.items[i].source, scope.plan.items[i].combination, &scope.arena, &c,
                            error) == OJ_RESOLVED &&
                 (!ceilings[c.large].needed || measure_case(&scope, &c, &ceilings[c.large], error));
        }
        oj_session_close(&scope.session);
        scope.session = (oj_session){.settings = scope.session.settings};
    }
    oj_scope_close(&scope);
    return ok;
}

static void note_ceiling(oj_report *report, const char *name, const ceiling *top) {
    if (top->bytes == 0) return;
    const char *tensor_cores =
        top->tensor_flops > 0 ? oj_format(&report->arena, ", %.0f on tensor cores", top->tensor_flops / 1e3)
                              : "";
    report->environment =
        oj_format(&report->arena, "%s%s_ceiling=%.0f GB/s, %.0f GFLOP/s%s\n", report->environment, name,
                  top->bytes / 1e3, top->flops / 1e3, tensor_cores);
}

bool oj_apply_ceilings(const oj_session *session, oj_report *report, oj_error *error) {
    ceiling ceilings[2] = {0};
    oj_result *end = report->results + report->result_count;
    for (const oj_result *r = report->results; r < end; r++)
        ceilings[on_device(session, r->backend)].needed |= r->timing != NULL;
    if (!measure(&session->settings, ceilings, error))
        return oj_fail_in(error, "measuring the machine's ceilings");

    note_ceiling(report, "host", &ceilings[0]);
    note_ceiling(report, "device", &ceilings[1]);
    for (oj_result *r = report->results; r < end; r++) {
        const ceiling *top = &ceilings[on_device(session, r->backend)];
        if (!r->timing || top->bytes == 0) continue;
        oj_timing *t = OJ_NEW(&report->arena, oj_timing, 1);
        *t = *r->timing;
        for (int phase = OJ_FORWARD; phase <= OJ_BACKWARD && t->microseconds[phase] > 0; phase++)
            t->ceiling_share[phase] =
                fmax(t->bytes[phase] / top->bytes, t->flops[phase] / flops_ceiling(top, r->arithmetic)) /
                t->microseconds[phase];
        r->timing = t;
    }
    return true;
}
