/* Reading the JSON of a tokenizer's components. A wrong setting fails the current scope and gives
 * a harmless value, so a reader needs no checks of its own. Only the first failure is raised. */
#ifndef CM_TEXT_TOKENIZER_SETTINGS_H
#define CM_TEXT_TOKENIZER_SETTINGS_H

#include "text/tokenizer/piece.h"

#include <cameo/tokenizer.h>

#include <jansson.h>

/* Raises an error, unless the scope has failed already. */
#define cm_reject(...) ((void)(cm_scope_status() || cm_fail(__VA_ARGS__)))

/* NULL for one that is absent or null. */
const json_t *cm_find_setting(const json_t *object, const char *name);

/* Those give `otherwise`, unless that is -1 or NULL: then the setting is required. Text lasts as
 * long as the JSON, and ends in NUL. */
bool cm_flag_setting(const json_t *object, const char *name, bool otherwise);
int32_t cm_count_setting(const json_t *object, const char *name, int32_t otherwise);
cm_piece cm_text_setting(const json_t *object, const char *name, const char *otherwise);
int cm_choice_setting(const json_t *object, const char *name, const char *const choices[],
                      const char *otherwise);

/* Both are required. */
cm_piece cm_character_setting(const json_t *object, const char *name);
const json_t *cm_list_setting(const json_t *object, const char *name);

/* A value that must be a whole number from 0. One past INT32_MAX reads as that. */
int32_t cm_count_of(const json_t *value, const char *name);

/* A list of these ends in a NULL type. */
typedef struct cm_component {
    const char *type;
    void (*read)(cm_tokenizer *tokenizer, const json_t *settings);
} cm_component;

typedef struct cm_component_family {
    const char *name;    /* as in "the pre-tokenizer" */
    const char *members; /* the setting that lists a Sequence's, or NULL if there is none */
    const cm_component *components;
} cm_component_family;

/* `settings` is NULL for none. `type` stands in for a missing one, and may be NULL. */
cm_status cm_read_component(cm_tokenizer *tokenizer, const cm_component_family *family,
                            const json_t *settings, const char *type);

#endif
