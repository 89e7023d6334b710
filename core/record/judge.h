/* Gives the recorder a verdict on each recording that it sends, while the program runs.
 *
 * A connection carries one recording, as a safetensors file, and then its verdict, as JSON. */
#pragma once

#include "core/base/error.h"

/* Returns a socket that listens in the folder, or -1. */
int om_judge_listen(const char *folder, GError **error);

/* Starts a process that answers on it until it is killed, or the caller ends. Returns -1 if it
 * cannot. The caller must have no other thread. */
GPid om_judge_start(int listener);
