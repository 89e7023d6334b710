/* A shared object that is no plugin. */
__attribute__((visibility("default"))) const int not_the_entry_point = 1;
