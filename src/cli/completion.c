/* Scripts that complete the command's arguments in bash, zsh and fish. */
#include "print.h"
#include "usage.h"

#include <stdlib.h>
#include <string.h>

/* ---- What may follow a flag ---- */

enum kind { NOTHING, ANYTHING, A_FILE, A_FOLDER, A_CHOICE };

struct value {
    enum kind kind;
    char choices[128]; /* separated by spaces */
};

/* Reads "a|b" or "a, b or c", up to the end or to a default in parentheses. */
static bool read_choices(const char *text, struct value *value) {
    static const char *const joints[] = {"|", ", ", " or "};
    size_t used = 0;
    for (int count = 1;; count++) {
        size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_"), joint = 0;
        if (!length || used + length >= sizeof value->choices) return false;
        memcpy(value->choices + used, text, length);
        used += length;
        text += length;
        value->choices[used] = '\0';
        if (!*text || !strncmp(text, " (", 2)) return count > 1;
        while (strncmp(text, joints[joint], strlen(joints[joint])) != 0)
            if (++joint == COUNT(joints)) return false;
        text += strlen(joints[joint]);
        value->choices[used++] = ' ';
    }
}

static struct value value_of(const struct flag *flag) {
    struct value value = {A_CHOICE};
    if (!flag->value) return (struct value){NOTHING};
    if (strstr(flag->value, "FILE")) return (struct value){A_FILE};
    if (strstr(flag->value, "DIR")) return (struct value){A_FOLDER};
    bool has_choices = read_choices(flag->value, &value) || read_choices(flag->help, &value);
    return has_choices ? value : (struct value){ANYTHING};
}

/* The flags of a command, or the program's own for NULL. */
static const struct flag *flag_of(const struct command *command, int index) {
    if (command) return flag_at(command, index);
    return program_flags[index].name ? &program_flags[index] : NULL;
}

#define EACH_FLAG(flag, command) for (int index_ = 0; ((flag) = flag_of(command, index_)); index_++)

/* For the inside of single quotes. Each of `special` gets a backslash. */
static void print_quoted(const char *text, const char *special) {
    for (; *text; text++) {
        if (strchr(special, *text)) putchar('\\');
        *text == '\'' ? fputs("'\\''", stdout) : putchar(*text);
    }
}

/* ---- bash ---- */

static void print_bash_cases(const struct command *command) {
    static const char *const actions[] = {
        [ANYTHING] = "compopt +o default",
        [A_FILE] = "",
        [A_FOLDER] = "compopt +o default -o dirnames",
    };
    const struct flag *flag;
    EACH_FLAG(flag, command) {
        struct value value = value_of(flag);
        if (value.kind == NOTHING) continue;
        printf("    %s:--%s", command ? command->name : "*", flag->name);
        if (flag->letter) printf(" | %s:-%c", command ? command->name : "*", flag->letter);
        if (value.kind == A_CHOICE)
            printf(") words='%s' ;;\n", value.choices);
        else
            printf(") %s ;;\n", actions[value.kind]);
    }
    printf("    %s:*) [[ $word == -* ]] && words='", command ? command->name : "");
    EACH_FLAG(flag, command) printf("--%s ", flag->name);
    if (!command) fputs("' || words='", stdout);
    for (size_t i = 0; !command && commands[i]; i++) printf("%s ", commands[i]->name);
    puts("' ;;");
}

static void print_bash(void) {
    puts("_cameo() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
         "    local command='' words=''\n"
         "    ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}\n"
         "    # Bash makes three words of --flag=value.\n"
         "    [[ $word == = ]] && word=\n"
         "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    case $command:$previous in");
    print_bash_cases(NULL);
    for (size_t i = 0; commands[i]; i++) print_bash_cases(commands[i]);
    puts("    esac\n"
         "    [[ $words ]] || return 0\n"
         "    compopt +o default\n"
         "    read -r -d '' -a COMPREPLY <<<\"$(compgen -W \"$words\" -- \"$word\")\" || true\n"
         "}\n"
         "complete -o default -F _cameo cameo");
}

/* ---- zsh ---- */

static void print_zsh_flags(const struct command *command) {
    static const char *const actions[] = {
        [ANYTHING] = " ", [A_FILE] = "_files", [A_FOLDER] = "_files -/"};
    const struct flag *flag;
    EACH_FLAG(flag, command) {
        struct value value = value_of(flag);
        printf(" \\\n        %s", !command ? "'(- : *)'" : flag->repeated ? "'*'" : "");
        if (flag->letter) printf("{-%c,", flag->letter);
        printf("--%s%s%s'[", flag->name, value.kind ? "=" : "", flag->letter ? "}" : "");
        print_quoted(flag->help, "[]:\\");
        putchar(']');
        if (value.kind) {
            putchar(':');
            print_quoted(flag->value, ":\\");
            value.kind == A_CHOICE ? printf(":(%s)", value.choices)
                                   : printf(":%s", actions[value.kind]);
        }
        putchar('\'');
    }
}

static void print_zsh(void) {
    puts("#compdef cameo\n"
         "local command\n"
         "if ((CURRENT > 2)) && [[ $words[2] != -* ]]; then\n"
         "    command=$words[2]\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "fi\n"
         "case $command in");
    for (size_t i = 0; commands[i]; i++) {
        printf("%s)\n    _arguments -s -S", commands[i]->name);
        print_zsh_flags(commands[i]);
        printf(" \\\n        '*:%s:_files' ;;\n", commands[i]->operand);
    }
    puts("'')\n    local -a summaries=(");
    for (size_t i = 0; commands[i]; i++) {
        printf("        '%s:", commands[i]->name);
        print_quoted(commands[i]->summary, "\\");
        puts("'");
    }
    fputs("    )\n    _arguments", stdout);
    print_zsh_flags(NULL);
    puts(" \\\n        '1:command:{_describe command summaries}' ;;\nesac");
}

/* ---- fish ---- */

static void print_fish_description(const char *text) {
    fputs(" -d '", stdout);
    print_quoted(text, "\\");
    puts("'");
}

static void print_fish_flags(const struct command *command) {
    static const char *const actions[] = {
        [NOTHING] = "",
        [ANYTHING] = " -x",
        [A_FILE] = " -rF",
        [A_FOLDER] = " -xa '(__fish_complete_directories)'",
    };
    const struct flag *flag;
    EACH_FLAG(flag, command) {
        struct value value = value_of(flag);
        printf("complete -c cameo -n '__cameo_in %s' -l %s", command ? command->name : "",
               flag->name);
        if (flag->letter) printf(" -s %c", flag->letter);
        value.kind == A_CHOICE ? printf(" -xa '%s'", value.choices)
                               : fputs(actions[value.kind], stdout);
        print_fish_description(flag->help);
    }
}

static void print_fish(void) {
    puts("function __cameo_in\n"
         "    set -l words (commandline -opc)\n"
         "    string match -q -- '-*' \"$words[2]\"; and set words\n"
         "    test \"$words[2]\" = \"$argv\"\n"
         "end");
    print_fish_flags(NULL);
    for (size_t i = 0; commands[i]; i++) {
        printf("complete -c cameo -n __cameo_in -fa %s", commands[i]->name);
        print_fish_description(commands[i]->summary);
        print_fish_flags(commands[i]);
    }
}

void print_completion(const char *shell) {
    static const struct {
        const char *name;
        void (*print)(void);
    } shells[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};
    for (size_t i = 0; i < COUNT(shells); i++) {
        if (strcmp(shell, shells[i].name) != 0) continue;
        shells[i].print();
        return;
    }
    wrong_usage("--completion takes bash, zsh or fish, not '%s'", shell);
}
