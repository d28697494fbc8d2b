#include "harness/worker/timing.h"

#include "base/parallel.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_SAMPLES = 7, MOST_SAMPLES = 301, MOST_CALLS_A_SAMPLE = 32 };

/* A sample lasts about this long, so that the clock's own cost does not count. It must stay well
 * under the time for which a device's timer holds its stream. */
static const double SAMPLE_SECONDS = 1e-3, WARM_UP_SHARE = 0.25;

typedef struct timed {
    oj_status (*phase)(const oj_call *);
    const oj_call *call;
    const oj_device *device;
    oj_status status;
    double wall_seconds; /* of the last sample, for each call */
} timed;

static double sample(timed *t, int calls) {
    double started = oj_seconds();
    bool has_timer = t->device && t->device->start_timer && t->device->stop_timer;
    if (has_timer) t->device->start_timer();
    for (int i = 0; i < calls && t->status == OJ_OK; i++) t->status = t->phase(t->call);
    char reason[256] = "";
    if (t->device && !has_timer &&
        t->device->check(&(oj_note){sizeof(oj_note), reason, sizeof reason}) != OJ_OK)
        t->status = oj_refuse(t->call, OJ_DEVICE_ERROR, "%s", reason);
    double on_device = has_timer ? t->device->stop_timer() / calls : 0;
    t->wall_seconds = (oj_seconds() - started) / calls;
    return has_timer ? on_device : t->wall_seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

oj_status oj_time_phase(oj_status (*phase)(const oj_call *), const oj_call *call, const oj_device *device,
                        double budget, double *seconds) {
    timed t = {phase, call, device, phase(call)}; /* the first call may load or compile kernels */
    double started = oj_seconds(), samples[MOST_SAMPLES];
    do sample(&t, 1);
    while (t.status == OJ_OK && oj_seconds() - started < WARM_UP_SHARE * budget);

    int calls = (int)fmin(fmax(SAMPLE_SECONDS / t.wall_seconds, 1), MOST_CALLS_A_SAMPLE), count = 0;
    do samples[count++] = sample(&t, calls);
    while (t.status == OJ_OK && count < MOST_SAMPLES &&
           (count < FEWEST_SAMPLES || oj_seconds() - started < budget));
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    *seconds = samples[count / 2];
    return t.status;
}
