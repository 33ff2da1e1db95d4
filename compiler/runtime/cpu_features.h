/* The instruction-set extensions that generated code may use, and how to detect each. */
#ifndef HONE_RUNTIME_CPU_FEATURES_H_
#define HONE_RUNTIME_CPU_FEATURES_H_

#ifdef __cplusplus
extern "C" {
#endif

/* The index of the feature with this LLVM name, or -1. */
int hone_feature_index(const char* name);

/* The name of the feature, or NULL for an unknown index. */
const char* hone_feature_name(int feature);

/* Nonzero if this CPU and its operating system support the feature. */
int hone_cpu_has(int feature);

/* The same, after asking the operating system for a feature that needs its leave. */
int hone_enable_feature(int feature);

/* HONE_OK, or the status for the first of them that cannot be enabled. The list ends with NULL. */
int hone_check_features(const char* const* names);

/* The error for a CPU without the feature, or NULL for an unknown index. */
const char* hone_feature_error(int feature);

#ifdef __cplusplus
}
#endif

#endif
