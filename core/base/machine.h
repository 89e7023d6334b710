/* Facts about the machine that this runs on, and about where opmatch is installed. */
#pragma once

/* Bytes that can still be used without swapping or meeting a container's or a ulimit's cap. */
double om_available_memory(void);

/* The caller frees it. */
char *om_processor_name(void);

/* A path under the prefix that holds bin/opmatch. The caller frees it. */
char *om_installed(const char *path);

/* The names, less that ending, of a folder's files that have it, in order. The caller frees them.
 */
char **om_files_ending(const char *folder, const char *ending);

/* Seconds since some fixed moment. */
double om_now(void);
