/* What --help, the man page and the shells' completion take from the commands' tables. */
#ifndef CLI_USAGE_H
#define CLI_USAGE_H

#include "command.h"

/* It ends in NULL. */
extern const struct command *const commands[];

/* Those that stand in place of a command. Their list ends in a NULL name. */
extern const struct flag program_flags[];

/* Each of a command's flags in turn, with --help last, and then NULL. */
const struct flag *flag_at(const struct command *command, int index);

/* "MODEL", "[MODEL]" or "DIR...", for the caller to free. */
char *format_operands(const struct command *command);

void print_manual(void);

/* Exits on wrong usage. */
void print_completion(const char *shell);

#endif
