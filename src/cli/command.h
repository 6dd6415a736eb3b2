/* Commands and their flags. One table serves both parsing and --help. To add a command, give it a
 * file that defines its `struct command`, and list that here and in main.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <cameo/cameo.h>

enum { EXIT_USAGE = 2 };

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define TRY(call)                    \
    do {                             \
        cm_status status_ = (call);  \
        if (status_) return status_; \
    } while (0)

/* Raises an error for main to print, and gives its status. */
#define FAIL(status, ...) (cm_fail(status, __VA_ARGS__), (status))

/* Arguments, in the order given. */
struct words {
    const char **items;
    int count;
};

/* Exactly one of the pointers is set, and says both what the flag takes and where it goes. A list
 * of flags ends in a NULL name. */
struct flag {
    const char *name;
    const char *value; /* as --help shows it; NULL for `on` */
    const char *help;
    bool *on;
    const char **text;
    struct words *repeated;
    int *count;       /* a whole number, */
    double *real;     /* or any finite one, */
    bool may_be_zero; /* which is otherwise above zero */
    char letter;      /* of its short form, if it has one */
};

struct command {
    const char *name;
    const char *operand; /* such as "MODEL"; one is required, unless it is optional */
    const char *usage;   /* the operands as --help shows them, if they are of several kinds */
    bool many_operands, operand_is_optional;
    const char *summary;         /* a line for the list of commands */
    const char *description;     /* for its own --help */
    const struct flag *flags[8]; /* its own list, then lists that it shares */
    /* It runs inside a scope, whose first error main prints. If it fails and leaves no error there,
     * it has printed its own messages. */
    cm_status (*run)(struct words operands);
};

extern const struct command bench_command, convert_command, diff_command, grad_command,
    inspect_command, providers_command, run_command, test_command, train_command;
/* With the text option. */
extern const struct command classify_command, embed_command, generate_command, tokenize_command;

/* Sets the command's flags from the arguments that follow its name, and returns the operands.
 * Exits after --help, and on wrong usage. */
struct words parse_arguments(const struct command *command, int argc, char **argv);

/* Says what is wrong and where to find help, and exits with EXIT_USAGE. */
_Noreturn void wrong_usage(const char *format, ...) CM_PRINTF_(1, 2);

/* Whether `text` is a whole number in decimal digits alone, and no more than `most`. */
bool parse_whole_number(const char *text, int64_t most, int64_t *number);

#endif
