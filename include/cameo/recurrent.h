/* Recurrent layers, with the formulas and parameter names of torch.nn.LSTM and torch.nn.GRU.
 *
 * cm_forward takes x (steps, batch, in), and optionally the first states: h and, for an LSTM, c,
 * each (layers * directions, batch, hidden) and zero by default. It returns a tuple: the outputs
 * (steps, batch, directions * hidden), and the last states. The number of steps may be dynamic. */
#ifndef CAMEO_RECURRENT_H
#define CAMEO_RECURRENT_H

#include <cameo/module.h>

typedef struct cm_recurrent_options {
    size_t struct_size;
    int layers;     /* 1 */
    double dropout; /* between layers, in training mode */
    bool bidirectional;
    bool batch_first; /* for x and the outputs, but not the states */
    bool no_bias;
    char end_;
} cm_recurrent_options;

#define cm_nn_lstm(...) \
    CM_NN_RECURRENT_(cm_nn_lstm_with, __VA_ARGS__, CM_SIZED_(cm_recurrent_options))
#define cm_nn_gru(...) \
    CM_NN_RECURRENT_(cm_nn_gru_with, __VA_ARGS__, CM_SIZED_(cm_recurrent_options))
#define CM_NN_RECURRENT_(function, in, hidden, ...) \
    function(in, hidden, CM_OPTIONS_(cm_recurrent_options, __VA_ARGS__))
CM_API cm_module *cm_nn_lstm_with(int64_t in, int64_t hidden, const cm_recurrent_options *options);
CM_API cm_module *cm_nn_gru_with(int64_t in, int64_t hidden, const cm_recurrent_options *options);

#endif
