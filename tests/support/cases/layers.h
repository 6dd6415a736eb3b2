/* Rows of op_cases.c: what layers and losses are made of. */

static double within(double x, double low, double high) {
    return fmin(fmax(x, low), high);
}

/* Element `at` of a run of `count` from `first`, `step` apart, scaled by the run's statistics. */
static double standard_score(const struct array *x, int64_t first, int64_t step, int64_t count,
                             double value, double epsilon) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < count; i++) mean += x->values[first + i * step] / (double)count;
    for (int64_t i = 0; i < count; i++)
        variance += pow(x->values[first + i * step] - mean, 2) / (double)count;
    return (value - mean) / sqrt(variance + epsilon);
}

/* Of x (batch, channels, height, width), over rows and columns from `low` up to `high`. What lies
 * outside is zero. */
static double box_sum(const struct array x[], const int64_t at[], int64_t top, int64_t bottom,
                      int64_t left, int64_t right) {
    double sum = 0;
    for (int64_t row = CM_MAX(top, 0); row < CM_MIN(bottom, x->sizes[2]); row++)
        for (int64_t column = CM_MAX(left, 0); column < CM_MIN(right, x->sizes[3]); column++)
            sum += X(0, at[0], at[1], row, column);
    return sum;
}

/* Of 3 by 3 windows, 2 apart, with a padding of 1, of which `counted` is counted. */
static double box_mean(const struct array x[], const int64_t at[], int64_t counted) {
    int64_t top = 2 * at[2] - 1, left = 2 * at[3] - 1;
    int64_t rows = CM_MIN(top + 3, x->sizes[2] + counted) - CM_MAX(top, -counted);
    int64_t columns = CM_MIN(left + 3, x->sizes[3] + counted) - CM_MAX(left, -counted);
    return box_sum(x, at, top, top + 3, left, left + 3) / (double)(rows * columns);
}

static double adaptive_mean(const struct array x[], const struct array *y, const int64_t at[]) {
    int64_t low[4], high[4];
    for (int axis = 2; axis < 4; axis++) {
        low[axis] = at[axis] * x->sizes[axis] / y->sizes[axis];
        high[axis] = cm_ceil_div((at[axis] + 1) * x->sizes[axis], y->sizes[axis]);
    }
    return box_sum(x, at, low[2], high[2], low[3], high[3]) /
           (double)((high[2] - low[2]) * (high[3] - low[3]));
}

static double bilinear(const struct array x[], const int64_t at[], double row, double column) {
    row = within(row, 0, (double)x->sizes[2] - 1);
    column = within(column, 0, (double)x->sizes[3] - 1);
    double sum = 0;
    for (int64_t r = 0; r < x->sizes[2]; r++)
        for (int64_t c = 0; c < x->sizes[3]; c++)
            sum += X(0, at[0], at[1], r, c) * fmax(1 - fabs(row - (double)r), 0) *
                   fmax(1 - fabs(column - (double)c), 0);
    return sum;
}

/* One group of each input channel, a stride of 2 and a padding of 1. */
static double spread_out(const struct array x[], int64_t i, int64_t j, int64_t k) {
    double sum = X(2, j);
    for (int64_t place = 0; place < x->sizes[2]; place++)
        for (int64_t tap = 0; tap < 3; tap++)
            if (2 * place + tap - 1 == k) sum += X(0, i, j / 2, place) * X(1, j / 2, j % 2, tap);
    return sum;
}

/* Query `at[2]` sees the keys up to `last`, of those that a mask (queries, keys) in x[3] allows or,
 * if `adds`, weighs. */
static double attended(const struct array x[], const int64_t at[], int64_t last, bool masks,
                       bool adds) {
    int64_t head = at[1] / (x[0].sizes[1] / x[1].sizes[1]), width = x[0].sizes[3];
    double sum = 0, total = 0;
    for (int64_t key = 0; key < x[1].sizes[2] && key <= last; key++) {
        double score = 0;
        for (int64_t w = 0; w < width; w++)
            score += X(0, at[0], at[1], at[2], w) * X(1, at[0], head, key, w) / sqrt((double)width);
        double share = exp(score + (adds ? X(3, at[2], key) : 0)) * (masks ? X(3, at[2], key) : 1);
        sum += share * X(2, at[0], head, key, at[3]);
        total += share;
    }
    return total > 0 ? sum / total : 0;
}

static cm_tensor *attend_past(cm_tensor *const x[]) {
    cm_tensor *query = cm_slice(x[0], 2, -2, CM_END);
    return cm_attention(query, x[1], x[2], .causal = true,
                        .past = cm_dim_sub(cm_dim_of(x[1], 2), cm_dim_of(query, 2)));
}

/* Of a width of 4 and a base of 100, where a pair's elements are `gap` apart. */
static double turned(const struct array x[], const int64_t at[], double position, int64_t gap) {
    bool second = at[3] / gap % 2;
    double angle = position / ((gap == 1 ? at[3] / 2 : at[3] % 2) ? 10 : 1);
    double other = X(0, at[0], at[1], at[2], second ? at[3] - gap : at[3] + gap);
    return element(x, at) * cos(angle) + (second ? other : -other) * sin(angle);
}

/* With weights in x[2], a smoothing of 0.2, and label 0 ignored. */
static double smoothed_loss(const struct array x[]) {
    double sum = 0, total = 0;
    for (int64_t row = 0; row < x->sizes[0]; row++) {
        int64_t label = (int64_t)X(1, row);
        double powers = 0;
        for (int64_t c = 0; c < 3; c++) powers += exp(X(0, row, c));
        for (int64_t c = 0; label && c < 3; c++)
            sum += X(2, c) * (0.2 / 3 + (c == label) * 0.8) * (log(powers) - X(0, row, c));
        total += label ? X(2, label) : 0;
    }
    return sum / total;
}

#define EACH .reduction = CM_REDUCTION_NONE

/* clang-format off */
#define LAYERS_CASES(CASE) \
    CASE(relu6, "f(n,m)", "F32 [3, 5]", cm_relu6(cm_mul(x[0], cm_scalar(4))), within(4 * A, 0, 6)) \
    CASE(leaky_relu, "f(n,m)", "F32 [3, 5]", cm_leaky_relu(x[0], 0.2), A > 0 ? A : 0.2 * A) \
    CASE(elu, "f(n,m)", "F32 [3, 5]", cm_elu(x[0], 0.5), A > 0 ? A : 0.5 * expm1(A)) \
    CASE(selu, "f(n,m)", "F32 [3, 5]", cm_selu(x[0]), 1.05070098 * (A > 0 ? A : 1.67326324 * expm1(A))) \
    CASE(gelu, "f(n,m)", "F32 [3, 5]", cm_gelu(x[0]), A * erfc(-A / sqrt(2)) / 2) \
    CASE(gelu_tanh, "f(n,m)", "F32 [3, 5]", cm_gelu_tanh(x[0]), A * logistic(sqrt(8 / M_PI) * (A + 0.044715 * pow(A, 3)))) \
    CASE(silu, "f(n,m)", "F32 [3, 5]", cm_silu(x[0]), A * logistic(A)) \
    CASE(softplus, "f(n,m)", "F32 [3, 5]", cm_softplus(x[0]), log1p(exp(A))) \
    CASE(mish, "f(n,m)", "F32 [3, 5]", cm_mish(x[0]), A * tanh(log1p(exp(A)))) \
    CASE(hardsigmoid, "f(n,m)", "F32 [3, 5]", cm_hardsigmoid(cm_add(x[0], x[0])), within(2 * A + 3, 0, 6) / 6) \
    CASE(hardswish, "f(n,m)", "F32 [3, 5]", cm_hardswish(cm_add(x[0], x[0])), 2 * A * within(2 * A + 3, 0, 6) / 6) \
    \
    CASE(batch_norm, "f(n,2,m) f(2) p(2) f(2) f(2)", "F32 [3, 2, 5]", cm_batch_norm(x[0], x[1], x[2], x[3], x[4], .epsilon = 0.1), \
         (A - X(1, j)) / sqrt(X(2, j) + 0.1) * X(3, j) + X(4, j)) \
    CASE(batch_norm_in_training, "f(m,2) f(2)", "F32 [5, 2]", cm_batch_norm(x[0], NULL, NULL, x[1], NULL, .training = true), \
         standard_score(x, j, 2, 5, A, 1e-5) * B) \
    CASE(group_norm, "f(n,4,m) f(4) f(4)", "F32 [3, 4, 5]", cm_group_norm(x[0], 2, x[1], x[2]), \
         standard_score(x, i * 20 + j / 2 * 10, 1, 10, A, 1e-5) * X(1, j) + X(2, j)) \
    CASE(instance_norm, "f(n,2,m)", "F32 [3, 2, 5]", cm_group_norm(x[0], 2, NULL, NULL, .epsilon = 0.1), \
         standard_score(x, i * 10 + j * 5, 1, 5, A, 0.1)) \
    CASE(layer_norm, "f(n,2,3) f(2,3) f(2,3)", "F32 [3, 2, 3]", cm_layer_norm(x[0], x[1], x[2], .epsilon = 0.1), \
         standard_score(x, i * 6, 1, 6, A, 0.1) * B + C) \
    CASE(rms_norm, "f(n,m) f(m)", "F32 [3, 5]", cm_rms_norm(x[0], x[1], .epsilon = 0.1), \
         A * B / sqrt(dot(x, i * 5, 1, x, i * 5, 1, 5) / 5 + 0.1)) \
    \
    CASE(conv_transpose, "f(n,2,m) f(2,2,3) f(4)", "F32 [3, 4, 10]", \
         cm_conv_transpose(x[0], x[1], x[2], .stride = 2, .padding = 1, .output_padding = 1, .groups = 2), spread_out(x, i, j, k)) \
    CASE(avg_pool, "f(n,1,m,4)", "F32 [3, 1, 3, 2]", cm_avg_pool(x[0], 3, .stride = 2, .padding = 1), box_mean(x, at, 1)) \
    CASE(avg_pool_ceil, "f(n,1,m,4)", "F32 [3, 1, 3, 3]", cm_avg_pool(x[0], 3, .stride = 2, .padding = 1, .ceil_mode = true), \
         box_mean(x, at, 1)) \
    CASE(avg_pool_without_padding, "f(n,1,m,4)", "F32 [3, 1, 3, 3]", \
         cm_avg_pool(x[0], 3, .stride = 2, .padding = 1, .ceil_mode = true, .exclude_padding = true), box_mean(x, at, 0)) \
    CASE(global_avg_pool, "f(1,2,n,m)", "F32 [1, 2, 1, 1]", cm_adaptive_avg_pool(x[0], CM_SHAPE(1, 1)), adaptive_mean(x, y, at)) \
    CASE(adaptive_avg_pool, "f(1,2,n,m)", "F32 [1, 2, 4, 3]", cm_adaptive_avg_pool(x[0], CM_SHAPE(4, 3)), adaptive_mean(x, y, at)) \
    CASE(adaptive_max_pool, "f(n,2,m)", "F32 [3, 2, 2]", cm_adaptive_max_pool(x[0], CM_SHAPE(2)), \
         fmax(X(0, i, j, 2), fmax(X(0, i, j, 3 * k), X(0, i, j, 3 * k + 1)))) \
    CASE(nearest, "f(1,2,n,m)", "F32 [1, 2, 4, 7]", cm_interpolate(x[0], .scale = 1.5), X(0, i, j, k * 2 / 3, l * 2 / 3)) \
    CASE(nearest_to_a_size, "f(n,1,m)", "F32 [3, 1, 14]", cm_interpolate(x[0], .sizes = CM_SHAPE(14)), X(0, i, j, k * 5 / 14)) \
    CASE(bilinear, "f(1,2,n,m)", "F32 [1, 2, 6, 10]", cm_interpolate(x[0], .scale = 2, .mode = CM_INTERPOLATE_LINEAR), \
         bilinear(x, at, ((double)k - 0.5) / 2, ((double)l - 0.5) / 2)) \
    CASE(bilinear_by_corners, "f(n,1,m,4)", "F32 [3, 1, 3, 5]", \
         cm_interpolate(x[0], .sizes = CM_SHAPE(3, cm_dim_of(x[0], 2)), .mode = CM_INTERPOLATE_LINEAR, .align_corners = true), \
         bilinear(x, at, (double)k * 2, (double)l * 0.75)) \
    \
    CASE(embedding, "f(4,3) i4(n,m)", "F32 [3, 5, 3]", cm_embedding(x[1], x[0]), X(0, (int64_t)X(1, i, j), k)) \
    CASE(attention, "f(2,2,n,2) f(2,1,m,2) f(2,1,m,3)", "F32 [2, 2, 3, 3]", cm_attention(x[0], x[1], x[2], .causal = true), \
         attended(x, at, k, false, false)) \
    CASE(attention_with_a_past, "f(n,4,2,2) f(n,2,m,2) f(n,2,m,2)", "F32 [3, 4, 2, 2]", attend_past(x), \
         attended(x, at, k + 3, false, false)) \
    CASE(attention_with_a_mask, "f(n,1,m,2) f(n,1,2,2) f(n,1,2,2) b(m,2)", "F32 [3, 1, 5, 2]", \
         cm_attention(x[0], x[1], x[2], .mask = x[3]), attended(x, at, 2, true, false)) \
    CASE(attention_with_a_bias, "f(1,2,n,2) f(1,2,m,2) f(1,2,m,2) f(n,m)", "F32 [1, 2, 3, 2]", \
         cm_attention(x[0], x[1], x[2], .mask = x[3], .causal = true), attended(x, at, k, false, true)) \
    CASE(rotary, "f(n,2,m,4)", "F32 [3, 2, 5, 4]", cm_rotary(x[0], cm_arange(cm_dim_of(x[0], 2)), .base = 100), \
         turned(x, at, (double)k, 2)) \
    CASE(rotary_interleaved, "f(n,1,m,4) i6(n,m)", "F32 [3, 1, 5, 4]", cm_rotary(x[0], x[1], .base = 100, .interleaved = true), \
         turned(x, at, X(1, i, k), 1)) \
    \
    CASE(cross_entropy_with_options, "f(m,3) i3(m) p(3)", "F32 []", \
         cm_cross_entropy(x[0], x[1], .weight = x[2], .ignore_index = CM_SOME(0), .label_smoothing = 0.2), smoothed_loss(x)) \
    CASE(huber_loss, "f(n,m) f(n,m)", "F32 [3, 5]", cm_huber_loss(x[0], x[1], EACH, .delta = 1.2), \
         fabs(A - B) < 1.2 ? pow(A - B, 2) / 2 : 1.2 * (fabs(A - B) - 0.6)) \
    CASE(bce_with_logits, "f(n,m) p(n,m) p(m)", "F32 [3, 5]", cm_bce_with_logits(x[0], x[1], EACH, .positive_weight = x[2]), \
         -C * B * log(logistic(A)) - (1 - B) * log(1 - logistic(A))) \
    CASE(kl_div, "f(n,m) p(n,m)", "F32 [3, 5]", cm_kl_div(x[0], x[1], EACH), B * (log(B) - A))
/* clang-format on */
