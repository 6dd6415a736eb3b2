/* Parsing a command's arguments, and its --help, from its tables of flags. */
#include "usage.h"

#include "print.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FLAGS = 64, OPERAND = 1, FIRST_FLAG = 256 };

static const struct command *current;

void wrong_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message_list(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'cameo %s%s--help'.\n", current ? current->name : "", current ? " " : "");
    exit(EXIT_USAGE);
}

bool parse_whole_number(const char *text, int64_t most, int64_t *number) {
    if (!*text || text[strspn(text, "0123456789")]) return false;
    errno = 0;
    *number = strtoll(text, NULL, 10);
    return !errno && *number <= most;
}

static void add_word(struct words *words, const char *word) {
    words->items = or_exit(realloc(words->items, ((size_t)words->count + 1) * sizeof word));
    words->items[words->count++] = word;
}

static void set_flag(const struct flag *flag, const char *value) {
    if (flag->on) {
        *flag->on = true;
        return;
    }
    if (!*value) wrong_usage("--%s needs a value", flag->name);
    if (flag->text) *flag->text = value;
    if (flag->repeated) add_word(flag->repeated, value);
    if (flag->count) {
        int64_t count;
        if (!parse_whole_number(value, INT_MAX, &count) || (!count && !flag->may_be_zero))
            wrong_usage("--%s takes a whole number from %d to %d, not '%s'", flag->name,
                        !flag->may_be_zero, INT_MAX, value);
        *flag->count = (int)count;
    }
    if (flag->real) {
        char *end;
        double real = strtod(value, &end);
        if (*end || !isfinite(real) || real < 0 || (real == 0 && !flag->may_be_zero))
            wrong_usage("--%s takes a number %s, not '%s'", flag->name,
                        flag->may_be_zero ? "of 0 or more" : "above 0", value);
        *flag->real = real;
    }
}

static const struct flag help_flag = {"help", NULL, "show this help", .letter = 'h'};

const struct flag *flag_at(const struct command *command, int index) {
    for (size_t list = 0; list < COUNT(command->flags) && command->flags[list]; list++)
        for (const struct flag *flag = command->flags[list]; flag->name; flag++)
            if (!index--) return flag;
    return index ? NULL : &help_flag;
}

char *format_operands(const struct command *command) {
    if (command->usage) return format_text("%s", command->usage);
    if (command->operand_is_optional) return format_text("[%s]", command->operand);
    return format_text("%s%s", command->operand, command->many_operands ? "..." : "");
}

/* The help stands in a column, and takes further lines if it or the flag is too long for one. */
static void show_flag(const struct flag *flag) {
    enum { FORM_WIDTH = 21, HELP_WIDTH = 80 - FORM_WIDTH - 3 };
    char form[64];
    const char short_form[] = {'-', flag->letter, ',', ' ', '\0'};
    if (snprintf(form, sizeof form, "%s--%s%s%s", flag->letter ? short_form : "", flag->name,
                 flag->value ? " " : "", flag->value ? flag->value : "") > FORM_WIDTH) {
        print_line("  %s", form);
        *form = '\0';
    }
    for (const char *rest = flag->help; *rest; *form = '\0') {
        size_t length = strlen(rest);
        const char *space = length > HELP_WIDTH ? memrchr(rest, ' ', HELP_WIDTH + 1) : NULL;
        if (space) length = (size_t)(space - rest);
        print_line("  %-*s %.*s", FORM_WIDTH, form, (int)length, rest);
        rest += length + (space != NULL);
    }
}

static _Noreturn void show_help(void) {
    char *operands = format_operands(current);
    printf("usage: cameo %s %s [OPTION]...\n\n%s\n\n", current->name, operands,
           current->description);
    free(operands);
    const struct flag *flag;
    for (int i = 0; (flag = flag_at(current, i)); i++) show_flag(flag);
    finish(EXIT_SUCCESS);
}

/* getopt_long takes any clear abbreviation, which a later release's flag could make unclear. */
static void require_full_name(const char *argument, const struct option options[]) {
    if (strncmp(argument, "--", 2) != 0) return;
    size_t length = strcspn(argument + 2, "=");
    for (; options->name; options++)
        if (strlen(options->name) == length && !strncmp(options->name, argument + 2, length))
            return;
    wrong_usage("%s has no option '%s'", current->name, argument);
}

struct words parse_arguments(const struct command *command, int argc, char **argv) {
    static struct words operands;
    current = command;
    const struct flag *flags[MOST_FLAGS];
    struct option options[MOST_FLAGS + 2] = {{0}};
    /* The '-' keeps operands in order among the flags, and the ':' leaves messages to us. */
    char letters[2 * MOST_FLAGS + sizeof "-:h"] = "-:h", *next_letter = letters + strlen(letters);
    int count = 0;
    for (size_t list = 0; list < COUNT(command->flags) && command->flags[list]; list++) {
        for (const struct flag *flag = command->flags[list]; flag->name && count < MOST_FLAGS;
             flag++, count++) {
            flags[count] = flag;
            if (flag->letter) *next_letter++ = flag->letter;
            if (flag->letter && !flag->on) *next_letter++ = ':';
            options[count] = (struct option){flag->name, flag->on ? no_argument : required_argument,
                                             NULL, FIRST_FLAG + count};
        }
    }
    options[count] = (struct option){"help", no_argument, NULL, 'h'};

    for (int found, at = optind; (found = getopt_long(argc, argv, letters, options, NULL)) != -1;
         at = optind) {
        require_full_name(argv[at], options);
        for (int i = 0; i < count; i++)
            if (flags[i]->letter && found == flags[i]->letter) found = FIRST_FLAG + i;
        if (found == 'h') show_help();
        if (found == ':') wrong_usage("%s needs a value", argv[optind - 1]);
        if (found == OPERAND)
            add_word(&operands, optarg);
        else if (found >= FIRST_FLAG && found < FIRST_FLAG + count)
            set_flag(flags[found - FIRST_FLAG], optarg);
        else if (optopt >= FIRST_FLAG || optopt == 'h')
            wrong_usage("%.*s takes no value", (int)strcspn(argv[optind - 1], "="),
                        argv[optind - 1]);
        else
            wrong_usage("%s has no option '-%c'", command->name, optopt);
    }
    while (optind < argc) add_word(&operands, argv[optind++]);

    if (!operands.count && !command->operand_is_optional)
        wrong_usage("%s needs a %s", command->name, command->operand);
    if (operands.count > 1 && !command->many_operands)
        wrong_usage("%s takes one %s, but '%s' follows '%s'", command->name, command->operand,
                    operands.items[1], operands.items[0]);
    return operands;
}
