#include "command.h"
#include "print.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &run_command,      &test_command,     &inspect_command, &bench_command,     &convert_command,
    &train_command,    &grad_command,     &diff_command,    &providers_command,
#ifndef CM_NO_TEXT
    &tokenize_command, &classify_command, &embed_command,   &generate_command,
#endif
};

static void show_help(FILE *stream) {
    fputs("usage: cameo COMMAND [ARGUMENT]...\n"
          "       cameo --help | --version\n\n"
          "Commands for ONNX models:\n",
          stream);
    for (size_t i = 0; i < COUNT(commands); i++)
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

int main(int argc, char **argv) {
    /* A closed pipe, or a file past the size limit, is then a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    if (argc < 2) {
        show_help(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    for (size_t i = 0; i < COUNT(commands); i++)
        if (!strcmp(word, commands[i]->name)) finish(run(commands[i], argc - 1, argv + 1));

    bool wants_help = !strcmp(word, "--help") || !strcmp(word, "-h");
    if (!wants_help && strcmp(word, "--version") != 0)
        wrong_usage("there is no %s '%s'", *word == '-' ? "option" : "command", word);
    if (argc > 2) wrong_usage("nothing may follow %s", word);
    if (wants_help)
        show_help(stdout);
    else
        print_line("cameo %s", cm_version());
    finish(EXIT_SUCCESS);
}
