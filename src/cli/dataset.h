/* What `cameo train` learns from: its inputs and labels, and the loss that suits them. */
#ifndef CLI_DATASET_H
#define CLI_DATASET_H

#include "command.h"

/* --labels, and the flags of the loss. The inputs are those of input_flags. */
extern const struct flag dataset_flags[];

/* Before anything is loaded. */
void check_dataset_flags(void);

struct dataset {
    cm_loader *loader; /* shuffled */
    const char *loss;
    const char *output; /* that it compares with the labels */
    int output_place;   /* among the model's */
    int class_axis;     /* as a trainer takes it */
    bool has_classes;   /* so that accuracy means something */
};

/* The number of rows that the model insists on, or 0. */
int64_t fixed_batch_size(const cm_model_info *info);

/* `net` is the module of that model, still on the host. */
cm_status read_dataset(const cm_model_info *info, cm_module *net, int64_t batch_size,
                       struct dataset *dataset);

#endif
