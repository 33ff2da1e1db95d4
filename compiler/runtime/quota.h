/* What this process may use of its machine. */
#ifndef HONE_RUNTIME_QUOTA_H_
#define HONE_RUNTIME_QUOTA_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The CPUs in the affinity mask, or the control group's CPU quota, rounded up, if that is lower. */
int hone_usable_cores(void);

/* Physical memory, or the control group's limit if that is lower. */
int64_t hone_usable_memory(void);

#ifdef __cplusplus
}
#endif

#endif
