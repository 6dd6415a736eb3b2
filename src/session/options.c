#include "session/options.h"

#include <math.h>

/* ---- Settings ---- */

static const struct key {
    const char *name;
    size_t offset;
    double most;
    bool is_whole;
} keys[] = {
    {"time_limit_ms", offsetof(cm_limits, time_limit_ms), 1e15, false},
    {"memory_limit_bytes", offsetof(cm_limits, memory_limit_bytes), 1e18, true},
    {"loop_limit", offsetof(cm_limits, loop_limit), 1e18, true},
    {"check_nan", offsetof(cm_limits, check_nan), 1, true},
};

static cm_status raise_unknown_key(const char *name) {
    cm_text known = {0};
    for (size_t i = 0; i < CM_COUNT(keys); i++)
        cm_append(&known, "%s%s", i ? ", " : "", keys[i].name);
    return cm_raise(CM_ERROR_ARGUMENT, "there is no setting '%s'; there are: %s", name,
                    known.chars);
}

cm_status cm_apply_settings(cm_limits *limits, const cm_setting settings[]) {
    for (; settings && settings->name; settings++) {
        const struct key *key = keys;
        while (key < keys + CM_COUNT(keys) && strcmp(key->name, settings->name) != 0) key++;
        if (key == keys + CM_COUNT(keys)) return raise_unknown_key(settings->name);
        double value = cm_setting_number(settings, key->name, NAN);
        if (!(value >= 0 && value <= key->most) || (key->is_whole && value != floor(value)))
            return cm_raise(CM_ERROR_ARGUMENT, "the setting '%s' takes a %snumber from 0 to %g",
                            key->name, key->is_whole ? "whole " : "", key->most);
        *(double *)((char *)limits + key->offset) = value;
    }
    return CM_OK;
}

/* ---- Options ---- */

static const char *const presets[] = {"cpu", "gpu", "production", NULL};
static const char *const levels[] = {"none", "basic", "extended", "all", NULL};
static const char *const log_levels[] = {"verbose", "info", "warning", "error", "off", NULL};

#define FIELD(name, kind, choices) \
    { #name, offsetof(cm_session_options, name), CM_OPTION_##kind, choices }

const cm_option_field cm_option_fields[] = {
    FIELD(preset, CHOICE, presets),
    FIELD(provider, TEXT, NULL),
    FIELD(no_fallback, FLAG, NULL),
    FIELD(optimization, CHOICE, levels),
    FIELD(quantize_activations, FLAG, NULL),
    FIELD(optimized_path, TEXT, NULL),
    FIELD(threads, COUNT, NULL),
    FIELD(branch_threads, COUNT, NULL),
    FIELD(no_memory_plan, FLAG, NULL),
    FIELD(no_arena, FLAG, NULL),
    FIELD(log_id, TEXT, NULL),
    FIELD(log_level, CHOICE, log_levels),
    {0},
};

_Static_assert(sizeof(cm_preset) == sizeof(int), "a choice is read as an int");

cm_text cm_names_text(const char *const names[]) {
    cm_text text = {0};
    for (; *names; names++) cm_append(&text, "%s%s", text.length ? ", " : "", *names);
    return text;
}

static cm_status check_number(const char *name, int value, const char *const choices[]) {
    int most = 0;
    while (choices && choices[most]) most++;
    if (value >= 0 && (!choices || value <= most)) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "the option '%s' cannot be %d", name, value);
}

cm_status cm_check_log_level(cm_log_level level) {
    return level ? check_number("log_level", (int)level, log_levels) : CM_OK;
}

cm_status cm_check_options(const cm_session_options *options) {
    for (const cm_option_field *field = cm_option_fields; field->name; field++) {
        if (field->kind != CM_OPTION_COUNT && field->kind != CM_OPTION_CHOICE) continue;
        int value;
        memcpy(&value, (const char *)options + field->offset, sizeof value);
        CM_TRY(check_number(field->name, value, field->choices));
    }
    return cm_apply_settings(&(cm_limits){0}, options->settings);
}

void cm_fill_options(cm_session_options *options, const cm_session_options *defaults) {
    static const size_t sizes[] = {[CM_OPTION_TEXT] = sizeof(char *),
                                   [CM_OPTION_FLAG] = sizeof(bool),
                                   [CM_OPTION_COUNT] = sizeof(int),
                                   [CM_OPTION_CHOICE] = sizeof(int)};
    static const char zeros[sizeof(char *)];
    for (const cm_option_field *field = cm_option_fields; field->name; field++) {
        char *value = (char *)options + field->offset;
        if (!memcmp(value, zeros, sizes[field->kind]))
            memcpy(value, (const char *)defaults + field->offset, sizes[field->kind]);
    }
    if (!options->registry) options->registry = defaults->registry;
    if (!options->settings) options->settings = defaults->settings;
    if (!options->log) {
        options->log = defaults->log;
        options->log_context = defaults->log_context;
    }
}

void cm_apply_preset(cm_session_options *options) {
    static const cm_session_options table[] = {
        [CM_PRESET_CPU] = {.provider = "cpu"},
        [CM_PRESET_GPU] = {.provider = "gpu"},
        [CM_PRESET_PRODUCTION] = {.no_fallback = true, .log_level = CM_LOG_ERROR},
    };
    if ((size_t)options->preset < CM_COUNT(table))
        cm_fill_options(options, &table[options->preset]);
}

/* ---- Copies ---- */

bool cm_keep_text(cm_arena *arena, const char **text) {
    return !*text || (*text = cm_arena_format(arena, "%s", *text));
}

bool cm_keep_names(cm_arena *arena, const char *const **names) {
    if (!*names) return true;
    size_t count = 0;
    while ((*names)[count]) count++;
    const char **copy = cm_arena_allocate(arena, (count + 1) * sizeof *copy);
    bool fine = copy;
    for (size_t i = 0; fine && i <= count; i++) {
        copy[i] = (*names)[i];
        fine = cm_keep_text(arena, &copy[i]);
    }
    *names = copy;
    return fine;
}

bool cm_keep_settings(cm_arena *arena, const cm_setting **settings) {
    const cm_setting *given = *settings;
    if (!given) return true;
    size_t count = 0;
    while (given[count].name) count++;
    cm_setting *copy = cm_arena_allocate(arena, (count + 1) * sizeof *copy);
    int64_t *numbers = cm_arena_allocate(arena, count * sizeof *numbers);
    bool fine = copy && numbers;
    for (size_t i = 0; fine && i <= count; i++) {
        copy[i] = given[i];
        if (i < count) copy[i].values = memcpy(&numbers[i], given[i].values, sizeof *numbers);
        fine = cm_keep_text(arena, &copy[i].name);
    }
    *settings = copy;
    return fine;
}

bool cm_keep_options(cm_arena *arena, cm_session_options *options) {
    for (const cm_option_field *field = cm_option_fields; field->name; field++)
        if (field->kind == CM_OPTION_TEXT &&
            !cm_keep_text(arena, (const char **)((char *)options + field->offset)))
            return false;
    return cm_keep_settings(arena, &options->settings);
}
