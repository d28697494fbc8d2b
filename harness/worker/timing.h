/* Times one phase of a prepared call, for `opjudge bench`. */
#ifndef OJ_HARNESS_WORKER_TIMING_H
#define OJ_HARNESS_WORKER_TIMING_H

#include <opjudge/backend.h>

/* After a warm-up, repeats the phase for about `budget` seconds, and sets the median time of a call.
 * With a device it is the device's time, without the host's. */
oj_status oj_time_phase(oj_status (*phase)(const oj_call *), const oj_call *call, const oj_device *device,
                        double budget, double *seconds);

#endif
