/* Variables. Under a trace, reads and assigns become a graph's state inputs and outputs. */
#ifndef CM_TRACE_VARIABLE_H
#define CM_TRACE_VARIABLE_H

#include "tensor/tensor.h"

enum { CM_MOST_PARTS = 2 };

/* A variable's value in another form, such as Q8: variables of its own, which are all that a graph
 * sees. */
typedef struct cm_store {
    cm_object object;
    cm_tensor *parts[CM_MOST_PARTS];
    int count;
    bool frozen; /* the form is too coarse to train */
    /* The value, deferred if eager; and the parts for a value, several as a tuple. */
    cm_tensor *(*decode)(const cm_tensor *variable);
    cm_tensor *(*encode)(const cm_tensor *variable, cm_tensor *value);
    /* Whether the other's parts are fit for this one as they are. */
    bool (*is_like)(const cm_tensor *variable, const cm_tensor *other);
} cm_store;

/* What a forward reads in place of a variable's own value, such as that with LoRA's update. */
typedef struct cm_adapter {
    cm_object object;
    cm_tensor *(*apply)(const struct cm_adapter *adapter, cm_tensor *value);
} cm_adapter;

typedef struct cm_slot {
    cm_object object;
    cm_tensor *value;    /* dense, alone in its storage, without history; NULL in an empty slot */
    cm_tensor *gradient; /* a variable that cm_backward makes, and that may be empty */
    cm_store *store;     /* if set, it stands in for `value` */
    cm_adapter *adapter;
    atomic_int trainable, filled, restocks; /* flags that a trace depends on */
} cm_slot;

cm_status cm_check_variable(const cm_tensor *variable, const char *function);

/* Only gradients use empty slots, which mean "none yet". */
cm_tensor *cm_variable_empty(const cm_type *type);

/* These see what a running trace has assigned, and make it depend on the answer. */
bool cm_variable_is_filled(cm_tensor *variable);
bool cm_variable_is_trainable(cm_tensor *variable);

/* The current value, in the current scope, with history that leads to a trainable variable. That of
 * a variable with a store is deferred. */
cm_tensor *cm_variable_read(cm_tensor *variable);

/* Assigns to all or to none. A NULL value empties a slot. */
cm_status cm_assign_all(cm_tensor *const variables[], cm_tensor *const values[], size_t count);

/* Stores a value that is already fit for the slot, or NULL, regardless of any trace. */
void cm_variable_set(cm_tensor *variable, cm_tensor *value);

/* Gives the slot such a value or else a store, and outdates the graphs that use it. */
void cm_variable_restock(cm_tensor *variable, cm_tensor *value, cm_store *store);

/* Gives the slot an adapter, and outdates the graphs that use it. */
void cm_variable_adapt(cm_tensor *variable, cm_adapter *adapter);
/* Sets whether this thread's reads go through adapters, and returns what that was. */
bool cm_set_adapting(bool enabled);

/* The elements of a graph's state input. An export for inference has an adapter's update merged
 * into them, which is in the variable's own type unless it is stored as halves. */
cm_tensor *cm_state_value(cm_tensor *variable, bool merged);

/* Moves the value, regardless of any trace. */
cm_status cm_variable_move(cm_tensor *variable, cm_device *device);

#endif
