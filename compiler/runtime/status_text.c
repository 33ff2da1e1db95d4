#include "status_text.h"

#include <stddef.h>

#include "cpu_features.h"
#include "status.h"

const char* hone_status_text(int status) {
  switch (status) {
    case HONE_REFUSED:
      return "a pointer is null, or an external library refused its arguments";
    case HONE_OK:
      return "success";
    case HONE_BAD_ARGUMENT:
      return "a pointer is null or the thread count is negative";
    case HONE_NO_MEMORY:
      return "out of memory";
    case HONE_PARAMS_UNREADABLE:
      return "cannot open the parameter file; pass the path of mod.params";
    case HONE_PARAMS_FOREIGN:
      return "the parameter file belongs to another library; use the one from its package";
    case HONE_PARAMS_SHORT:
      return "the parameter file is cut short; extract it from the package again";
    case HONE_NO_SHAPES:
      return "the shape of an input varies; pass the shapes to run_shaped";
    case HONE_BAD_LENGTH:
      return "a cache can only be cut back to a length within its range, and no more than it has";
    case HONE_NO_CACHE:
      return "the model has no cache to cut back; reset it instead";
    case HONE_RECURRENT_STATE:
      return "the model has a state that is no cache, and cannot go back; reset it, and run the "
             "rows to keep again";
    case HONE_NO_RESULT:
      return "there is no result; ask for its shapes right after a run that succeeds";
    case HONE_PARAMS_DAMAGED:
      return "the parameters are damaged or from another package; copy the package again";
    default:
      break;
  }
  const char* missing = status < 0 ? NULL : hone_feature_error(status - HONE_FIRST_MISSING_FEATURE);
  return missing ? missing : "unknown status";
}
