/* Knowing a file by its content. A digest shows an accidental change, and is no defence against a
 * forged one. */
#pragma once

/* 16 hexadecimal digits, which the caller frees, or NULL if the file cannot be read. */
char *om_file_digest(const char *path);

/* The same, but a library of over 16 MiB is known by its size and its two ends. Those hold its
 * build ID and its tables of symbols and sections. */
char *om_library_digest(const char *path);
