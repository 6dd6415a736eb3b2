/* A loaded file's module, for the code that trains it. */
#ifndef CM_ONNX_IMPORT_MODULE_H
#define CM_ONNX_IMPORT_MODULE_H

#include "onnx/import/program.h"

/* What such a module holds besides its members. */
typedef struct cm_imported {
    cm_object object;
    cm_program *program;
    cm_import_options options;
    /* For each node that starts a block to compute again, one past its last; else zero. NULL if
     * there are none. */
    size_t *block_ends;
    atomic_int choices; /* counts the changes of those, for traces to depend on */
} cm_imported;

/* Both are borrowed, and NULL for any other module. */
cm_imported *cm_imported_of(const cm_module *module);
cm_model *cm_imported_model(const cm_module *module);

/* A module that gives those of the file's values, and shares the variables that it needs. */
cm_module *cm_imported_part(cm_module *module, const char *const outputs[]);

/* ---- structure.c ---- */

/* The place of the initializer that a value is, but for identities and expansion from small
 * storage; SIZE_MAX if there is none. With `transposed`, it may be transposed too, which flips
 * that. */
size_t cm_initializer_behind(const cm_program *program, const char *name, bool *transposed);

/* A MatMul or a Gemm, by a parameter. */
typedef struct cm_product {
    const char *weight, *node;
    const char *layer; /* the path of the module that it was exported from, or "" */
    bool transposed;   /* the weight is (in, out) */
} cm_product;

/* The list ends in a NULL weight, and lasts as long as the current scope. NULL on failure. */
const cm_product *cm_imported_products(const cm_module *module);

/* How much of the start of a name says which block it belongs to; zero for none. */
typedef size_t cm_block_namer(void *context, const char *name, char separator);

/* Asks about each node's name, its module's and its weights', with `prefix` in front. If it
 * `applies`, a block then runs from the first to the last of neighbouring answers that are the
 * same. */
cm_status cm_imported_choose_blocks(cm_module *module, const char *prefix, cm_block_namer *namer,
                                    void *context, bool applies);

/* Refuses a file with a BatchNormalization whose statistics cannot be updated. */
cm_status cm_check_statistics(const cm_program *program);

/* For a lowering: the options of the module that is running, in its main graph; else all zero. */
const cm_import_options *cm_options_of_node(const cm_onnx_node *node);

#endif
