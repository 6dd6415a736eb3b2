#include "print.h"
#include "usage.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

const struct command *const commands[] = {
    &run_command,
    &test_command,
    &inspect_command,
    &bench_command,
    &convert_command,
    &train_command,
    &grad_command,
    &diff_command,
    &providers_command,
#ifndef CM_NO_TEXT
    &tokenize_command,
    &classify_command,
    &embed_command,
    &generate_command,
#endif
    NULL,
};

const struct flag program_flags[] = {
    {"help", NULL, "list the commands; after a command, describe it", .letter = 'h'},
    {"version", NULL, "print the version"},
    {"manual", NULL, "print the man page, in roff"},
    {"completion", "bash|zsh|fish", "print a script that completes arguments in that shell"},
    {0},
};

static void show_help(FILE *stream) {
    fputs("usage: cameo COMMAND [ARGUMENT]...\n"
          "       cameo --help | --version | --manual | --completion bash|zsh|fish\n\n"
          "Commands for ONNX models:\n",
          stream);
    for (size_t i = 0; commands[i]; i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'cameo COMMAND --help' describes each.\n"
          "The exit status is 0 for success, 1 for a failure and 2 for wrong usage.\n",
          stream);
}

static int run(const struct command *command, int argc, char **argv) {
    struct words operands = parse_arguments(command, argc, argv);
    cm_scope scope = cm_scope_begin();
    cm_status status = command->run(operands);
    if (!cm_scope_end(scope)) return status ? EXIT_FAILURE : EXIT_SUCCESS;
    print_message("%s", cm_last_error());
    return EXIT_FAILURE;
}

/* One of `program_flags`. */
static void run_flag(int count, char **words) {
    const char *word = words[0], *joined = "--completion=";
    bool is_joined = !strncmp(word, joined, strlen(joined));
    if (is_joined || !strcmp(word, "--completion")) {
        if (count != (is_joined ? 1 : 2)) wrong_usage("--completion takes one shell's name");
        print_completion(is_joined ? word + strlen(joined) : words[1]);
        return;
    }
    bool wants_help = !strcmp(word, "--help") || !strcmp(word, "-h");
    bool wants_manual = !strcmp(word, "--manual");
    if (!wants_help && !wants_manual && strcmp(word, "--version") != 0)
        wrong_usage("there is no %s '%s'", *word == '-' ? "option" : "command", word);
    if (count > 1) wrong_usage("nothing may follow %s", word);
    if (wants_help)
        show_help(stdout);
    else if (wants_manual)
        print_manual();
    else
        print_line("cameo %s", cm_version());
}

int main(int argc, char **argv) {
    /* A closed pipe, or a file past the size limit, is then a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    if (argc < 2) {
        show_help(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    for (size_t i = 0; commands[i]; i++)
        if (!strcmp(word, commands[i]->name)) finish(run(commands[i], argc - 1, argv + 1));

    run_flag(argc - 1, argv + 1);
    finish(EXIT_SUCCESS);
}
