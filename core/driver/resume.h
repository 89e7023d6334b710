/* What a run that --resume continues has already done. With no --resume, that is nothing. */
#pragma once

#include "core/case/suite.h"
#include "core/driver/driver.h"
#include "core/results/reader.h"

typedef struct om_resumed {
  om_stored *file;
  const om_stored_run *run; /* NULL if there is none to continue */
} om_resumed;

/* Gives the options the earlier run's seed. */
bool om_resumed_read(om_resumed *resumed, om_driver_options *options, GError **error);
void om_resumed_clear(om_resumed *resumed);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_resumed, om_resumed_clear)

/* Fails unless the om_entry pointers start with the run's cases, so that the summary and the exit
 * status cover all that is in the file. The functions below then take places among them. */
bool om_resumed_check_cases(const om_resumed *resumed, const char *path, GPtrArray *entries,
                            bool recorded, GError **error);

/* The om_result that it has for the case, or NULL. */
GPtrArray *om_resumed_results(const om_resumed *resumed, guint place);

/* The last case of a run that was cut off may lack some of its results, and so is not done. */
bool om_resumed_is_done(const om_resumed *resumed, guint place);
