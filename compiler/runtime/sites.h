/* A package that evaluates recipes holds several options for some calls. Its *sites* say which of
 * them a run takes. */
#ifndef HONE_RUNTIME_SITES_H_
#define HONE_RUNTIME_SITES_H_

#include <stddef.h>
#include <stdint.h>

enum {
  HONE_MOST_OPTIONS = 23,
  /* The run goes on with the result of option 0, and compares all others with that. */
  HONE_EVERY_OPTION = -1
};

typedef struct {
  int64_t option;
  double squared_errors[HONE_MOST_OPTIONS]; /* Relative ones, summed over the comparisons. */
} hone_site;

/* What a call is at a site. */
typedef struct {
  int site; /* From 1 on; 0 for a call that has no options. */
  int number;
  int result;       /* A position among the operands. */
  int64_t floats;   /* The most that the result has; 0 if it is no float32. */
  int floats_value; /* Where that varies, the value that holds it. */
} hone_option;

/* A copy of the latest result of an option 0. */
typedef struct {
  float* floats;
  size_t room;
} hone_exact_result;

static inline int hone_site_takes(const hone_site* site, const hone_option* option) {
  return site->option == HONE_EVERY_OPTION ? option->number == 0 || option->floats > 0
                                           : site->option == option->number;
}

/* Follows each call under HONE_EVERY_OPTION. Returns a status. */
int hone_compare_option(hone_site* site, int option, float* result, size_t floats,
                        hone_exact_result* exact);

#endif
