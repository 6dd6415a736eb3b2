/* Reading the options that a caller gives, who may have been built for another release. */
#ifndef CM_BASE_OPTIONS_H
#define CM_BASE_OPTIONS_H

#include "base/error.h"

/* Declares `name`: the caller's options, with zero in the fields that the caller does not know. If
 * they cannot be read, it raises that and returns `failure`. */
#define CM_READ_OPTIONS(type, name, given, failure) \
    type name = {0};                                \
    if (cm_read_options(&(name), CM_OPTIONS_SIZE(type), given, #type)) return failure

/* The same in a function that returns a status. */
#define CM_TRY_OPTIONS(type, name, given) \
    type name = {0};                      \
    CM_TRY(cm_read_options(&(name), CM_OPTIONS_SIZE(type), given, #type))

cm_status cm_read_options(void *options, size_t size, const void *given, const char *type);

/* Where several calls share a struct: a field, and the bits of those that take it. */
typedef struct cm_option_rule {
    const char *name;
    size_t offset, size;
    unsigned takers;
} cm_option_rule;

#define CM_OPTION_RULE(type, field, takers) \
    { #field, offsetof(type, field), sizeof(__typeof__((type){0}.field)), takers }

/* Fails if a field is set that `taker` does not take. The rules end in a NULL name. */
cm_status cm_check_taken(const cm_option_rule rules[], const void *options, unsigned taker,
                         const char *function);

#endif
