#include "onnx/random_program.h"

#include "base/folder.h"
#include "ops/elementwise.h"
#include "ops/random.h"
#include "trace/trace.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_VALUES = PROGRAM_INPUTS + PROGRAM_MOST_STEPS, MOST_ELEMENTS = 2000, WEIGHTS = 251 };

/* Several times the rounding error of an op. */
#define JITTER 1e-6

static struct signature {
    const cm_port *ports;
    const char *kinds[CASE_MOST_INPUTS]; /* where each input starts in the case's text */
    int count;
} * signatures;

void prepare_programs(void) {
    signatures = cm_temporary((size_t)op_case_count, sizeof *signatures);
    for (int i = 0; i < op_case_count; i++) {
        struct signature *signature = &signatures[i];
        signature->ports = case_ports(&op_cases[i]);
        for (const char *at = op_cases[i].inputs; *at; at += strspn(at, " ")) {
            signature->kinds[signature->count++] = at;
            at += strcspn(at, " ");
        }
    }
}

static const struct signature *signature_of(const program_step *step) {
    return &signatures[step->which - op_cases];
}

/* ---- Running ---- */

/* From -1 to 1, repeating after `period` elements. */
static cm_tensor *noise(cm_shape shape, int stream, int64_t period) {
    int64_t count = cm_shape_count(&shape).size;
    float *values = cm_temporary((size_t)count, sizeof *values);
    uint32_t words[4];
    for (int64_t i = 0; i < count; i++) {
        if (i % 4 == 0 && i < period) cm_philox((cm_key){11, (uint64_t)stream}, (uint64_t)i, words);
        values[i] = i < period ? (float)(words[i % 4] >> 8) / (1 << 23) - 1 : values[i - period];
    }
    return cm_tensor_new(CM_F32, shape, values);
}

/* Patterns come in opposite pairs, so one of each pair crosses any threshold that is near. */
static cm_tensor *jittered(cm_tensor *x, int jitter, int place) {
    if (!jitter || cm_dtype_of(x) != CM_F32) return x;
    cm_tensor *reach = cm_add(cm_abs(cm_detach(x)), cm_scalar(1));
    cm_tensor *errors = noise(cm_shape_of(x), 1000 * ((jitter + 1) / 2) + place, INT64_MAX);
    return cm_add(x, cm_mul(cm_mul(reach, errors), cm_scalar(jitter % 2 ? JITTER : -JITTER)));
}

/* The elements of x, repeated or cut short. */
static cm_tensor *fitted(cm_tensor *x, cm_shape shape) {
    cm_shape own = cm_shape_of(x);
    if (cm_shape_same(&own, &shape)) return x;
    cm_dim have = cm_shape_count(&own), want = cm_shape_count(&shape);
    cm_dim copies = cm_dim_add(cm_dim_div(want, have), CM_DIM(1));
    cm_tensor *rows = cm_expand(cm_reshape(x, CM_SHAPE(have)), CM_SHAPE(copies, have));
    return cm_reshape(cm_slice(cm_flatten(rows, 0), 0, 0, want), shape);
}

static cm_tensor *weight(cm_shape shape, int place) {
    if (!cm_shape_count(&shape).expression) return noise(shape, place, WEIGHTS);
    return fitted(noise(CM_SHAPE(WEIGHTS), place, WEIGHTS), shape);
}

/* The offsets keep zeros and whole numbers, which are common, away from the thresholds. */
static cm_tensor *of_kind(cm_tensor *x, const char *kind) {
    if (*kind == 'f') return x;
    if (*kind == 'p') return cm_add(cm_abs(x), cm_scalar(0.5));
    if (*kind == 'b') return cm_greater(x, cm_scalar(0.137));
    cm_tensor *spread = cm_add(cm_mul(x, cm_scalar(5)), cm_scalar(0.37));
    if (*kind == 's') return cm_cast(spread, CM_I32);
    cm_tensor *whole = cm_cast(cm_abs(spread), CM_I64);
    cm_tensor *limit = cm_constant(CM_I64, strtod(kind + 1, NULL));
    return cm_sub(whole, cm_mul(CM_MAP(CM_DIV, whole, limit), limit));
}

/* What a size in the case's description stands for. */
static cm_dim bound_size(const program_step *step, cm_tensor *const values[], cm_dim size) {
    const cm_shape *first = &signature_of(step)->ports->shape;
    for (int axis = 0; step->anchored && !cm_dim_is(size, 1) && axis < first->rank; axis++)
        if (cm_dim_same(first->dims[axis], size)) return cm_dim_of(values[step->sources[0]], axis);
    if (!size.expression) return size;
    bool is_m = cm_dim_same(size, CM_DIM("m"));
    return cm_dim_of(values[step->sizes[is_m].value], step->sizes[is_m].axis);
}

static cm_tensor *run_step(const random_program *program, int index, cm_tensor *const values[]) {
    const program_step *step = &program->steps[index];
    const struct signature *signature = signature_of(step);
    cm_tensor *x[CASE_MOST_INPUTS + 1] = {NULL};
    int place = index * (CASE_MOST_INPUTS + 1);
    for (int i = 0; i < signature->count; i++, place++) {
        if (step->sources[i] != A_WEIGHT) x[i] = cm_cast(values[step->sources[i]], CM_F32);
        if (i || !step->anchored) {
            cm_shape shape = signature->ports[i].shape;
            for (int axis = 0; axis < shape.rank; axis++)
                shape.dims[axis] = bound_size(step, values, shape.dims[axis]);
            x[i] = x[i] ? fitted(x[i], shape) : weight(shape, place);
        }
        x[i] = of_kind(jittered(x[i], program->jitter, place), signature->kinds[i]);
    }
    if (cm_scope_status()) return cm_failure();
    return jittered(step->which->function(x), program->jitter, place);
}

cm_tensor *run_program(void *context, cm_tensor *const x[]) {
    const random_program *program = context;
    cm_tensor *values[MOST_VALUES], *outputs[MOST_VALUES + 1] = {NULL}, *sum = cm_scalar(0);
    bool used[MOST_VALUES] = {false};
    for (int i = 0; i < PROGRAM_INPUTS; i++)
        values[i] = program->with_gradients ? cm_watch(x[i]) : x[i];
    for (int i = 0; i < program->step_count; i++) {
        const program_step *step = &program->steps[i];
        values[PROGRAM_INPUTS + i] = run_step(program, i, values);
        CM_REQUIRE(cm_status_of(values[PROGRAM_INPUTS + i]));
        for (int j = 0; j < signature_of(step)->count; j++)
            if (step->sources[j] != A_WEIGHT) used[step->sources[j]] = true;
    }
    int count = 0;
    for (int i = PROGRAM_INPUTS; i < PROGRAM_INPUTS + program->step_count; i++)
        if (!used[i]) outputs[count++] = values[i];
    if (!program->with_gradients) return cm_tuple_list(outputs);

    for (int i = 0; i < count; i++)
        sum = cm_add(sum, case_weighted_sum(cm_cast(outputs[i], CM_F32)));
    cm_tensor *inputs[PROGRAM_INPUTS + 1] = {NULL};
    memcpy(inputs, values, PROGRAM_INPUTS * sizeof(cm_tensor *));
    cm_tensor *gradients = cm_gradients(sum, inputs);
    for (int i = 0; i < PROGRAM_INPUTS; i++) outputs[count++] = cm_at(gradients, i);
    return cm_tuple_list(outputs);
}

/* ---- Comparing ---- */

static double tensor_error(cm_tensor *actual, cm_tensor *expected) {
    const char *got = cm_data(actual), *wanted = cm_data(expected);
    cm_dtype dtype = cm_dtype_of(expected);
    if (!got || !wanted || cm_dtype_of(actual) != dtype ||
        !cm_shape_same(&actual->type.shape, &expected->type.shape))
        return INFINITY;
    double scale = 1, error = 0;
    size_t size = cm_dtype_size(dtype), count = (size_t)cm_element_count(expected);
    for (size_t i = 0; i < count; i++) {
        double value = cm_element_load(dtype, wanted + i * size);
        double gap = fabs(cm_element_load(dtype, got + i * size) - value);
        if (!isfinite(gap) || (gap > 0 && !cm_dtype_is_float(dtype))) return INFINITY;
        scale = fmax(scale, fabs(value));
        error = fmax(error, gap);
    }
    return error / scale;
}

double program_error(cm_tensor *actual, cm_tensor *expected) {
    int count = cm_tuple_size(expected);
    double error = count && cm_tuple_size(actual) == count ? 0 : INFINITY;
    for (int i = 0; i < count && isfinite(error); i++)
        error = fmax(error, tensor_error(cm_at(actual, i), cm_at(expected, i)));
    return error;
}

/* ---- Drawing ---- */

struct draft {
    random_program *program;
    uint64_t seed, draws;
    cm_tensor *values[PROGRAM_SIZINGS][MOST_VALUES];
};

/* From 0 to count - 1. Compilers differ on the order of two draws in one expression. */
static int draw(struct draft *draft, int count) {
    uint32_t words[4];
    cm_philox((cm_key){13, draft->seed}, draft->draws++, words);
    return (int)(words[0] % (uint32_t)count);
}

/* The first input is (n, m), and the others are of any shape. No two sizings share an n or an m. */
static void draw_inputs(struct draft *draft) {
    static const char *const names[PROGRAM_INPUTS] = {"v0", "v1", "v2"};
    random_program *program = draft->program;
    cm_dim axes[] = {CM_DIM("n"), CM_DIM("m")};
    for (int i = 0; i < PROGRAM_INPUTS; i++) {
        cm_shape shape = {i ? 1 + draw(draft, 4) : 2, {axes[0], axes[1]}};
        for (int axis = 0; i && axis < shape.rank; axis++) {
            int choice = draw(draft, 8);
            shape.dims[axis] = choice < 4 ? axes[choice % 2] : cm_fixed(choice - 3);
        }
        program->ports[i] = (cm_port){names[i], CM_F32, shape};
    }
    int n = draw(draft, 5), m = draw(draft, 7);
    for (int sizing = 0; sizing < PROGRAM_SIZINGS; sizing++) {
        cm_binding bindings[] = {{axes[0].expression, 1 + (n + 2 * sizing) % 5},
                                 {axes[1].expression, 2 + (m + 3 * sizing) % 7}};
        for (int i = 0; i < PROGRAM_INPUTS; i++) {
            cm_shape shape = program->ports[i].shape;
            for (int axis = 0; axis < shape.rank; axis++)
                shape.dims[axis] = cm_dim_evaluate(shape.dims[axis], bindings, 2);
            cm_tensor *uniform = noise(shape, draw(draft, INT32_MAX), INT64_MAX);
            draft->values[sizing][i] = cm_mul(uniform, cm_scalar(2));
        }
        program->examples[sizing] = cm_tuple_list(draft->values[sizing]);
    }
}

static program_step draw_step(struct draft *draft, const op_case *which) {
    int known = PROGRAM_INPUTS + draft->program->step_count;
    program_step step = {which};
    const struct signature *signature = signature_of(&step);
    step.sources[0] = draw(draft, 3) ? known - 1 : draw(draft, known);
    for (int i = 1; i < signature->count; i++)
        step.sources[i] = draw(draft, 2) ? A_WEIGHT : draw(draft, known);
    int rank = cm_rank(draft->values[0][step.sources[0]]);
    step.anchored =
        (signature->count == 1 || rank == signature->ports->shape.rank) && draw(draft, 4);
    for (int i = 0; i < 2; i++) {
        int value = draw(draft, known);
        rank = cm_rank(draft->values[0][value]);
        bool is_own = !rank || draw(draft, 2);
        step.sizes[i].value = is_own ? 0 : value;
        step.sizes[i].axis = is_own ? i : draw(draft, rank);
    }
    return step;
}

static bool is_tame(cm_tensor *y) {
    int64_t count = cm_element_count(y);
    return count > 0 && count <= MOST_ELEMENTS && cm_item(cm_max(cm_abs(cm_cast(y, CM_F32)))) < 1e3;
}

/* An anchor may be dynamic where the case has a fixed size, and some ops need one. Any other
 * program that runs eagerly must trace too, and is kept so that it shows if not. */
static bool anchor_suits(random_program *program) {
    const program_step *step = &program->steps[program->step_count - 1];
    const cm_shape *first = &signature_of(step)->ports->shape;
    bool has_fixed_size = false;
    for (int axis = 0; axis < first->rank; axis++) has_fixed_size |= !first->dims[axis].expression;
    if (!step->anchored || !has_fixed_size) return true;
    cm_type types[PROGRAM_INPUTS];
    for (int i = 0; i < PROGRAM_INPUTS; i++) types[i] = (cm_type){CM_F32, program->ports[i].shape};
    return !cm_status_of(
        cm_trace_function(run_program, program, types, PROGRAM_INPUTS, CM_TRACE_INFERENCE));
}

/* Adds a step if it runs at every sizing. */
static bool try_step(struct draft *draft, const op_case *which) {
    random_program *program = draft->program;
    int index = program->step_count;
    program->steps[index] = draw_step(draft, which);
    program->step_count++;
    cm_scope scope = cm_scope_begin();
    cm_tensor *results[PROGRAM_SIZINGS + 1] = {NULL};
    bool works = true;
    for (int sizing = 0; works && sizing < PROGRAM_SIZINGS; sizing++)
        works = is_tame(results[sizing] = run_step(program, index, draft->values[sizing]));
    if (!works || !anchor_suits(program) || cm_scope_status()) {
        cm_scope_end(scope);
        program->step_count--;
        return false;
    }
    cm_tensor *kept = cm_scope_return(scope, cm_tuple_list(results));
    for (int sizing = 0; sizing < PROGRAM_SIZINGS; sizing++)
        draft->values[sizing][PROGRAM_INPUTS + index] = cm_at(kept, sizing);
    return true;
}

/* A failure counts as stable, so that it shows later. */
static bool is_stable(struct draft *draft) {
    random_program copy = *draft->program;
    cm_scope scope = cm_scope_begin();
    bool stable = true;
    for (int sizing = 0; stable && sizing < PROGRAM_SIZINGS; sizing++) {
        cm_tensor *exact = run_program(draft->program, draft->values[sizing]);
        for (copy.jitter = 1; stable && copy.jitter <= 4; copy.jitter++)
            stable = program_error(run_program(&copy, draft->values[sizing]), exact) <
                     PROGRAM_TOLERANCE / 2;
    }
    return cm_scope_end(scope) || stable;
}

static const op_case *draw_case(struct draft *draft) {
    for (;;) {
        const op_case *which = &op_cases[draw(draft, op_case_count)];
        if (which->reference) return which;
    }
}

/* The seeds go round the cases, and take gradients in every third round. */
static bool try_program(struct draft *draft, int seed) {
    const op_case *own = &op_cases[seed % op_case_count];
    random_program *program = draft->program;
    *program = (random_program){.opset = 13 + draw(draft, 14)};
    memset(draft->values, 0, sizeof draft->values);
    draw_inputs(draft);
    int length = 2 + draw(draft, PROGRAM_MOST_STEPS - 1), place = draw(draft, length);
    for (int tries = 0; program->step_count < length && tries < 4 * length; tries++)
        try_step(draft, program->step_count == place && own->reference ? own : draw_case(draft));
    program->with_gradients = seed / op_case_count % 3 == 0;
    return program->step_count == length && is_stable(draft);
}

random_program *draw_program(int seed) {
    struct draft draft = {cm_temporary(1, sizeof(random_program)), (uint64_t)seed};
    for (int tries = 0; tries < 200; tries++)
        if (try_program(&draft, seed)) return draft.program;
    return NULL;
}

const char *describe_program(const random_program *program) {
    const char *text =
        cm_format("opset %d%s", program->opset, program->with_gradients ? ", with gradients" : "");
    for (int i = 0; i < PROGRAM_INPUTS; i++)
        text = cm_format("%s\nv%d: %s", text, i,
                         cm_shape_format(program->ports[i].shape, (char[64]){0}, 64));
    for (int i = 0; i < program->step_count; i++) {
        const program_step *step = &program->steps[i];
        text = cm_format("%s\nv%d = %s of", text, PROGRAM_INPUTS + i, step->which->name);
        for (int j = 0; j < signature_of(step)->count; j++)
            text = step->sources[j] == A_WEIGHT ? cm_format("%s weights", text)
                                                : cm_format("%s v%d", text, step->sources[j]);
        if (step->anchored) text = cm_format("%s, anchored", text);
    }
    return text;
}
