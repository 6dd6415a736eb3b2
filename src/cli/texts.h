/* The texts that a command works on: its TEXT argument, or else the lines of standard input. */
#ifndef CLI_TEXTS_H
#define CLI_TEXTS_H

#include "command.h"

#include <jansson.h>

/* --json and --jsonl; and --pair, for a command that takes pairs. */
extern const struct flag text_flags[], pair_flags[];

/* Valid UTF-8 that ends in NUL, though it may hold more of them. */
struct texts {
    int count;
    const char *const *items;   /* ending in NULL */
    const char *const *seconds; /* NULL, or for each text its second or NULL */
    const size_t *lengths, *second_lengths;
};

struct text_job {
    int most;         /* in a batch; fewer are handed over if more would mean waiting */
    bool takes_pairs; /* from --pair, and from lines of --jsonl that are arrays of two strings */
    /* It runs in a scope of its own, and prints a result for each text. If it fails, it must have
     * printed nothing: it then gets the texts one by one, so that the message can name the line. */
    cm_status (*work)(void *context, const struct texts *texts);
    void *context;
};

/* Exits on wrong usage. Call it before loading anything. The operands are DIR [TEXT]. */
void check_text_usage(struct words operands);

/* Empty lines are passed over. It stops at the first failure. */
cm_status each_text(struct words operands, const struct text_job *job);

/* Whether results go to print_text_result. */
bool wants_json_results(void);

/* Takes over an object. With --jsonl it is a line; with --json it is the whole output for an
 * argument, and an element of one array for standard input. */
void print_text_result(json_t *result);

#endif
