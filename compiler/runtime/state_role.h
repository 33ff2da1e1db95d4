/* What a state is for. */
#ifndef HONE_RUNTIME_STATE_ROLE_H_
#define HONE_RUNTIME_STATE_ROLE_H_

typedef enum {
  HONE_DATA,
  HONE_RUN_COUNT, /* Of random numbers, which go on through a truncate. */
  HONE_SEED,      /* Eight bytes that each model object draws, and that a reset leaves. */
} hone_state_role;

#endif
