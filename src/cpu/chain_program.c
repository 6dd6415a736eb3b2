/* From a formula to a program: merging steps that one loop can do, and sharing out the tiles. */
#include "cpu/chain.h"

#include "ops/activation.h"

#include <math.h>

static bool is_held_as_float(cm_dtype dtype) {
    return dtype == CM_F32 || dtype == CM_BOOL || cm_dtype_is_half(dtype);
}

bool cm_cpu_takes_formula(const cm_formula *formula) {
    const uint8_t *dtypes = formula->dtypes;
    if (dtypes[CM_CHAIN_HEAD] && dtypes[CM_CHAIN_HEAD] != CM_F32) return false;
    for (int i = 0; i < formula->step_count; i++) {
        cm_dtype from = cm_step_dtype(formula, i), to = dtypes[CM_CHAIN_FIRST_STEP + i];
        /* A tiny F64 is true, though it is zero as a float. */
        bool casts =
            formula->steps[i].function == CM_CHAIN_CAST && (from != CM_F64 || to != CM_BOOL);
        if (!is_held_as_float(to) || !(casts || is_held_as_float(from))) return false;
    }
    return true;
}

/* Instructions by the number of their value, with values for operands. One with no uses is gone. */
struct draft {
    const cm_formula *formula;
    cm_instruction steps[CM_CHAIN_VALUES];
    int uses[CM_CHAIN_VALUES];
    int end;
};

static void count_uses(struct draft *draft) {
    memset(draft->uses, 0, sizeof draft->uses);
    for (int i = 0; i < draft->formula->output_count; i++)
        draft->uses[draft->formula->outputs[i]]++;
    for (int value = draft->end - 1; value >= CM_CHAIN_FIRST_STEP; value--) {
        const uint8_t *operands = draft->steps[value].operands;
        for (int i = 0; draft->uses[value] && i < 3; i++)
            draft->uses[operands[i]] += !i || operands[i] != operands[i - 1];
    }
}

/* The step that gives `value` with no rounding to a half, if it is of this loop. */
static const cm_instruction *made_by(const struct draft *draft, int value, int loop) {
    bool is_step = value >= CM_CHAIN_FIRST_STEP && !cm_dtype_is_half(draft->formula->dtypes[value]);
    return is_step && draft->steps[value].loop == loop ? &draft->steps[value] : NULL;
}

/* Or NaN. */
static float constant_at(const struct draft *draft, int value) {
    bool is_constant = value >= CM_CHAIN_FIRST_CONSTANT && value < CM_CHAIN_FIRST_STEP;
    return is_constant ? (float)draft->formula->constants[value - CM_CHAIN_FIRST_CONSTANT] : NAN;
}

static cm_instruction clamp_of(uint8_t x, float low, float high) {
    return (cm_instruction){CM_LOOP_CLAMP, 0, {x, x, x}, low, high};
}

static void find_clamp(const struct draft *draft, cm_instruction *step) {
    const uint8_t *x = step->operands;
    float bound = constant_at(draft, x[1]);
    if (step->loop == CM_RELU) {
        *step = clamp_of(x[0], 0, INFINITY);
    } else if (step->loop == CM_MAXIMUM && !isnan(bound)) {
        *step = clamp_of(x[0], bound, INFINITY);
    } else if (bound > 0 && (step->loop == CM_MINIMUM || step->loop == CM_WHERE)) {
        /* The activations' bodies write min(relu(x), cap) as where(cap <= x, cap, relu(x)). */
        const cm_instruction *floor =
            made_by(draft, x[step->loop == CM_WHERE ? 2 : 0], CM_LOOP_CLAMP);
        const cm_instruction *test = made_by(draft, x[0], CM_LESS_EQUAL);
        if (!floor || floor->high != INFINITY || floor->low > bound) return;
        if (step->loop == CM_MINIMUM ||
            (test && test->operands[0] == x[1] && test->operands[1] == floor->operands[0]))
            *step = clamp_of(floor->operands[0], floor->low, bound);
    }
}

/* ---- Whole trees of steps, each written before its operands ---- */

enum { FIRST = CM_LOOP_COUNT, SECOND, NUMBER };

struct token {
    int kind; /* a scalar function, one of the loop's two operands, or a number */
    float number;
};

/* clang-format off */
#define X {FIRST}
#define K(number) {NUMBER, (float)(number)}
#define MUL {CM_MUL}
#define ADD {CM_ADD}
#define BEND(by) ADD, MUL, MUL, X, X, K(by), K(1)
#define ERF_STEP {CM_ERF}, MUL, X, K(CM_ROOT_HALF)
#define TANH_STEP {CM_TANH}, MUL, MUL, X, BEND(CM_GELU_BEND), K(CM_ROOT_TWO_OVER_PI)
#define ERF_SLOPE MUL, {CM_EXP}, MUL, MUL, X, X, K(-0.5), K(CM_ROOT_TWO_OVER_PI)
#define TANH_SLOPE \
    MUL, {CM_SUB}, K(1), MUL, TANH_STEP, TANH_STEP, MUL, BEND(3 * CM_GELU_BEND), K(CM_ROOT_TWO_OVER_PI)

/* The bodies and gradients of ops/activation.c, for the loops from CM_LOOP_GELU on. */
static const struct token *const trees[] = {
    (const struct token[]){MUL, MUL, X, K(0.5), ADD, ERF_STEP, K(1)},
    (const struct token[]){MUL, MUL, X, K(0.5), ADD, TANH_STEP, K(1)},
    (const struct token[]){MUL, {SECOND}, MUL, ADD, ADD, ERF_STEP, K(1), MUL, X, ERF_SLOPE, K(0.5)},
    (const struct token[]){MUL, {SECOND}, MUL, ADD, ADD, TANH_STEP, K(1), MUL, X, TANH_SLOPE, K(0.5)},
};
/* clang-format on */

static bool matches(const struct draft *draft, const struct token **next, int value,
                    int operands[2]) {
    struct token token = *(*next)++;
    if (token.kind == NUMBER) return constant_at(draft, value) == token.number;
    if (token.kind >= FIRST) {
        int *operand = &operands[token.kind - FIRST];
        if (*operand < 0) *operand = value;
        return *operand == value;
    }
    const cm_instruction *step = made_by(draft, value, token.kind);
    return step && matches(draft, next, step->operands[0], operands) &&
           (token.kind < CM_ADD || matches(draft, next, step->operands[1], operands));
}

static void find_tree(struct draft *draft, int value) {
    for (size_t i = 0; draft->steps[value].loop == CM_MUL && i < CM_COUNT(trees); i++) {
        int x[2] = {-1, -1};
        if (!matches(draft, &(const struct token *){trees[i]}, value, x)) continue;
        uint8_t second = (uint8_t)x[x[1] >= 0];
        draft->steps[value] =
            (cm_instruction){(uint8_t)(CM_LOOP_GELU + i), 0, {(uint8_t)x[0], second, second}};
    }
}

/* ---- Sums and what follows them ---- */

static const cm_instruction *made_only_for(const struct draft *draft, int value, int loop) {
    return draft->uses[value] == 1 ? made_by(draft, value, loop) : NULL;
}

static void merge(const struct draft *draft, cm_instruction *step) {
    const uint8_t *x = step->operands;
    for (int i = 0; i < 2 && step->loop == CM_ADD && x[0] != x[1]; i++) {
        const cm_instruction *product = made_only_for(draft, x[i], CM_MUL);
        if (product)
            *step = (cm_instruction){
                CM_LOOP_MUL_ADD, 0, {product->operands[0], product->operands[1], x[!i]}};
    }
    if (step->loop != CM_LOOP_CLAMP) return;
    const cm_instruction *sum = made_only_for(draft, x[0], CM_ADD);
    if (!sum) sum = made_only_for(draft, x[0], CM_LOOP_MUL_ADD);
    if (!sum) return;
    step->loop = sum->loop == CM_ADD ? CM_LOOP_ADD_CLAMP : CM_LOOP_MUL_ADD_CLAMP;
    memcpy(step->operands, sum->operands, sizeof step->operands);
}

static void write_draft(struct draft *draft, const cm_formula *formula) {
    draft->formula = formula;
    draft->end = CM_CHAIN_FIRST_STEP + formula->step_count;
    for (int value = CM_CHAIN_FIRST_STEP; value < draft->end; value++) {
        const struct cm_step *from = &formula->steps[value - CM_CHAIN_FIRST_STEP];
        cm_instruction *step = &draft->steps[value];
        *step = (cm_instruction){
            from->function, 0, {from->operands[0], from->operands[1], from->operands[2]}};
        if (from->function == CM_CHAIN_CAST)
            step->loop = formula->dtypes[value] == CM_BOOL ? CM_LOOP_TRUTH : CM_LOOP_COPY;
        find_clamp(draft, step);
        find_tree(draft, value);
    }
    count_uses(draft);
    for (int value = CM_CHAIN_FIRST_STEP; value < draft->end; value++)
        merge(draft, &draft->steps[value]);
    count_uses(draft);
}

/* ---- Tiles ---- */

struct writer {
    cm_chain_program *program;
    struct draft draft;
    uint8_t tiles[CM_CHAIN_VALUES]; /* of each value */
    uint64_t busy;                  /* a bit for each spare tile */
    unsigned shared;
    int last_shared_read;
};

static void emit(struct writer *writer, cm_instruction instruction) {
    for (int i = 0; i < 3; i++)
        if (instruction.operands[i] <= CM_CHAIN_HEAD &&
            writer->shared >> instruction.operands[i] & 1)
            writer->last_shared_read = writer->program->count;
    writer->program->instructions[writer->program->count++] = instruction;
}

static void emit_unary(struct writer *writer, int loop, int result, uint8_t x) {
    emit(writer, (cm_instruction){(uint8_t)loop, (uint8_t)result, {x, x, x}});
}

static int tile_for(struct writer *writer, int value) {
    const cm_formula *formula = writer->draft.formula;
    for (int i = 0; i < formula->output_count; i++)
        if (formula->outputs[i] == value) return CM_FIRST_OUTPUT_TILE + i;
    int spare = __builtin_ctzll(~writer->busy);
    writer->busy |= 1ULL << spare;
    writer->program->spare_tiles = CM_MAX(writer->program->spare_tiles, spare + 1);
    return CM_FIRST_SPARE_TILE + spare;
}

static void write_step(struct writer *writer, int value) {
    cm_instruction step = writer->draft.steps[value];
    const uint8_t *x = writer->draft.steps[value].operands;
    for (int i = 0; i < 3; i++) {
        int tile = step.operands[i] = writer->tiles[x[i]];
        bool is_last_use = (!i || x[i] != x[i - 1]) && !--writer->draft.uses[x[i]];
        if (is_last_use && tile >= CM_FIRST_SPARE_TILE)
            writer->busy ^= 1ULL << (tile - CM_FIRST_SPARE_TILE);
    }
    writer->tiles[value] = step.result = (uint8_t)tile_for(writer, value);
    cm_dtype dtype = writer->draft.formula->dtypes[value];
    int rounding = dtype == CM_F16 ? CM_LOOP_ROUND_F16 : CM_LOOP_ROUND_BF16;
    if (cm_dtype_is_half(dtype) && step.loop == CM_LOOP_COPY) step.loop = (uint8_t)rounding;
    emit(writer, step);
    /* Storing an output rounds it, which is enough if no step reads it. */
    bool is_only_stored = step.result < CM_FIRST_SPARE_TILE && writer->draft.uses[value] == 1;
    if (cm_dtype_is_half(dtype) && step.loop != rounding && !is_only_stored)
        emit_unary(writer, rounding, step.result, step.result);
}

void cm_chain_compile(cm_chain_program *program, const cm_formula *formula, unsigned shared) {
    struct writer writer;
    writer.program = program;
    writer.busy = 0;
    writer.shared = shared;
    writer.last_shared_read = program->count = program->spare_tiles = 0;
    write_draft(&writer.draft, formula);
    for (int value = 0; value < CM_CHAIN_FIRST_STEP; value++) writer.tiles[value] = (uint8_t)value;
    for (int value = CM_CHAIN_FIRST_STEP; value < writer.draft.end; value++)
        if (writer.draft.uses[value]) write_step(&writer, value);
    for (int i = 0; i < formula->output_count; i++) {
        uint8_t tile = writer.tiles[formula->outputs[i]];
        if (tile != CM_FIRST_OUTPUT_TILE + i)
            emit_unary(&writer, CM_LOOP_COPY, CM_FIRST_OUTPUT_TILE + i, tile);
        program->is_early[i] = false;
    }
    for (int i = 0; i < writer.last_shared_read; i++) {
        int tile = program->instructions[i].result;
        if (tile < CM_FIRST_SPARE_TILE) program->is_early[tile - CM_FIRST_OUTPUT_TILE] = true;
    }
}
