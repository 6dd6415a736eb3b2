/* Matching files to a model's inputs. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "files.h"
#include "runtime.h"

/* --input [NAME=]FILE */
extern const struct flag input_flags[];

/* The argument of the only --input, if that is a folder, or else NULL. */
const char *input_folder(void);

/* A NULL for each input, one to end that list, and then one for each initializer that may be
 * overridden, and a last one. For the caller to free. */
cm_tensor **blank_inputs(const struct runner *runner);

/* Fills such a list from the --input flags. Named files go to their inputs, and the others to the
 * inputs that are left, in order. Some may stay NULL. */
cm_status read_inputs(const struct runner *runner, cm_tensor *tensors[]);

/* Those of such a list that are set, initializers included, by name. For the caller to free. */
cm_named *name_inputs(const struct runner *runner, cm_tensor *const tensors[]);

/* --dim NAME=N, and a check of its form, before anything is loaded. */
extern const struct flag dim_flags[];
void check_dim_flags(void);

/* As read_inputs, and then makes up the inputs that are left, with a notice. */
cm_status gather_inputs(const struct runner *runner, cm_tensor *inputs[]);

/* Fails unless `x`, which came from `path`, has the port's type and fits its shape. */
cm_status check_input(const cm_port *port, cm_tensor *x, const char *path);

/* "'image' F32 [batch, 784], 'mask' BOOL [batch]", or "none"; for the caller to free. */
char *list_inputs(const struct runner *runner);

#endif
