/* The man page, in roff. */
#include "print.h"
#include "usage.h"

#include <stdlib.h>
#include <string.h>

static const char introduction[] =
    ".SH NAME\n"
    "cameo \\- run, inspect, time, convert and train ONNX models\n"
    ".SH SYNOPSIS\n"
    ".B cameo\n"
    ".I COMMAND\n"
    ".RI [ ARGUMENT ]...\n"
    ".SH DESCRIPTION\n"
    "Cameo runs ONNX models on the CPU, or on a GPU through Vulkan.\n"
    "Results go to standard output, and messages to standard error.\n"
    "An option's default is in parentheses.\n"
    ".SH OPTIONS\n";

static const char ending[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B CAMEO_PROVIDER\n"
    "The providers to use where \\fB\\-\\-provider\\fR names none.\n"
    ".TP\n.B CAMEO_PLUGIN_PATH\n"
    "Folders, separated by colons,\n"
    "whose files \\fIcameo\\-*.so\\fR are loaded as plug-ins.\n"
    ".TP\n.B CAMEO_CPU_KERNELS\n"
    "\\fBportable\\fR, \\fBavx2\\fR or \\fBavx512\\fR, in place of the processor's best.\n"
    ".SH FILES\n"
    ".TP\n.I $XDG_CACHE_HOME/cameo/\n"
    "Compiled shaders, by default in \\fI\\(ti/.cache/cameo/\\fR.\n"
    "They may be deleted at any time.\n"
    ".SH EXIT STATUS\n"
    "0 for success, 1 for a failure, and 2 for wrong usage.\n"
    ".SH EXAMPLES\n"
    ".nf\n"
    "cameo inspect model.onnx\n"
    "cameo run model.onnx \\-\\-input x.npy \\-\\-output\\-dir results\n"
    "cameo convert model.onnx \\-\\-weights q8 \\-o small.onnx\n"
    "cameo train model.onnx \\-\\-input x.npy \\-\\-labels y.npy \\-o tuned.onnx\n"
    ".fi\n";

static void print_escaped(const char *text, size_t length) {
    if (*text == '.') fputs("\\&", stdout);
    for (; length--; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                                             : NULL;
        escape ? fputs(escape, stdout) : putchar(*text);
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_escaped(text, strlen(text));
    fputs(after, stdout);
}

/* Indented lines keep their layout. */
static void print_description(const char *text) {
    bool keeps_layout = false;
    while (*text) {
        size_t length = strcspn(text, "\n");
        if (keeps_layout != (*text == ' ')) puts(keeps_layout ? ".fi" : ".nf");
        keeps_layout = *text == ' ';
        print_escaped(text, length);
        putchar('\n');
        text += length + (text[length] == '\n');
    }
    if (keeps_layout) puts(".fi");
}

static void print_flags(const struct flag *flag) {
    for (; flag->name; flag++) {
        puts(".TP");
        if (flag->letter) printf("\\fB\\-%c\\fR, ", flag->letter);
        print_between("\\fB\\-\\-", flag->name, "\\fR");
        if (flag->value) print_between(" \\fI", flag->value, "\\fR");
        print_between("\n", flag->help, "\n");
    }
}

static const struct command *first_with(const struct flag *list) {
    for (const struct command *const *command = commands;; command++)
        for (size_t i = 0; i < COUNT((*command)->flags); i++)
            if ((*command)->flags[i] == list) return *command;
}

/* A list that several commands share is described under the first. */
static void print_command(const struct command *command) {
    char *operands = format_operands(command);
    printf(".SS \"cameo %s", command->name);
    print_between(" ", operands, " [OPTION]...\"\n");
    free(operands);
    print_description(command->description);
    for (size_t i = 0; i < COUNT(command->flags) && command->flags[i]; i++)
        if (first_with(command->flags[i]) == command) print_flags(command->flags[i]);
    for (size_t i = 0; i < COUNT(command->flags) && command->flags[i]; i++) {
        const struct command *first = first_with(command->flags[i]);
        if (first == command) continue;
        printf(".PP\nAs for \\fB%s\\fR:\n", first->name);
        for (const struct flag *flag = command->flags[i]; flag->name; flag++)
            print_between("\\fB\\-\\-", flag->name, flag[1].name ? "\\fR,\n" : "\\fR.\n");
    }
}

void print_manual(void) {
    printf(".TH CAMEO 1 \"\" \"Cameo %s\" \"User Commands\"\n.ad l\n.nh\n%s", cm_version(),
           introduction);
    print_flags(program_flags);
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    fputs(ending, stdout);
}
