/* Results files with whatever times a test wants. */
#pragma once

/* Writes a file from a sketch, and returns its path. Each line of the sketch is one of:
 *
 *     run [JSON]                  starts a run; the object's keys replace the usual ones
 *     case TEXT [| JSON]          starts a case; the keys, such as name and count, go to its
 * results BACKEND ALGORITHM WHAT [JSON]    a verdict, or a time in microseconds; "-" for no
 * algorithm end
 *
 * A run is started and ended if the sketch has neither. JSON may use ' for ". A backend whose label
 * starts with "gpu" is on a device. */
const char *made_up(const char *name, const char *sketch);
