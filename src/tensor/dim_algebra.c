/* Arithmetic on dimension values. Sums and products pass through a polynomial whose factors are
 * the other kinds of expression. One that outgrows it is left as written, which is still right. */
#include "base/error.h"
#include "base/memory.h"
#include "tensor/dim.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_FACTORS = 6, MOST_TERMS = 12 };

/* No axis is this long, so a slice that ends here ends with its axis. */
static const int64_t beyond_any_size = INT64_C(1) << 62;

struct term {
    int64_t coefficient;
    int count;
    const cm_expression *factors[MOST_FACTORS]; /* by hash */
};

struct polynomial {
    int count;
    struct term terms[MOST_TERMS]; /* by compare_terms, so the constant is last */
};

static int compare_terms(const struct term *a, const struct term *b) {
    if (a->count != b->count) return b->count - a->count;
    for (int i = 0; i < a->count; i++)
        if (a->factors[i] != b->factors[i])
            return a->factors[i]->hash < b->factors[i]->hash ? -1 : 1;
    return 0;
}

static bool add_term(struct polynomial *sum, const struct term *term) {
    if (!term->coefficient) return true;
    struct term *at = sum->terms, *end = at + sum->count;
    while (at < end && compare_terms(at, term) < 0) at++;
    if (at < end && !compare_terms(at, term)) {
        if (__builtin_add_overflow(at->coefficient, term->coefficient, &at->coefficient))
            return false;
        if (at->coefficient) return true;
        memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
        sum->count--;
        return true;
    }
    if (sum->count == MOST_TERMS) return false;
    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    *at = *term;
    sum->count++;
    return true;
}

static bool multiply_term(struct term *term, const struct term *by) {
    if (term->count + by->count > MOST_FACTORS) return false;
    for (int i = 0; i < by->count; i++) {
        int at = term->count++;
        for (; at && term->factors[at - 1]->hash > by->factors[i]->hash; at--)
            term->factors[at] = term->factors[at - 1];
        term->factors[at] = by->factors[i];
    }
    return !__builtin_mul_overflow(term->coefficient, by->coefficient, &term->coefficient);
}

/* Only when `by`, whose coefficient is positive, goes into it exactly. */
static bool divide_term(struct term *term, const struct term *by) {
    struct term rest = {term->coefficient / by->coefficient, 0, {NULL}};
    int matched = 0;
    for (int i = 0; i < term->count; i++) {
        if (matched < by->count && term->factors[i] == by->factors[matched])
            matched++;
        else
            rest.factors[rest.count++] = term->factors[i];
    }
    if (matched < by->count || term->coefficient % by->coefficient) return false;
    *term = rest;
    return true;
}

/* Adds `scale` times `dim` to `sum`. */
static bool expand(struct polynomial *sum, cm_dim dim, const struct term *scale);

static bool expand_product(struct polynomial *sum, cm_dim a, cm_dim b, const struct term *scale) {
    struct polynomial left = {0};
    if (!expand(&left, a, scale)) return false;
    for (int i = 0; i < left.count; i++)
        if (!expand(sum, b, &left.terms[i])) return false;
    return true;
}

static bool expand(struct polynomial *sum, cm_dim dim, const struct term *scale) {
    const cm_expression *expression = dim.expression;
    if (expression && expression->kind == CM_DIM_ADD)
        return expand(sum, expression->a, scale) && expand(sum, expression->b, scale);
    if (expression && expression->kind == CM_DIM_MUL)
        return expand_product(sum, expression->a, expression->b, scale);
    struct term term = {expression ? 1 : dim.size, expression != NULL, {expression}};
    return multiply_term(&term, scale) && add_term(sum, &term);
}

static cm_dim rebuild(const struct polynomial *polynomial) {
    cm_dim sum = cm_fixed(0);
    for (int t = 0; t < polynomial->count; t++) {
        const struct term *term = &polynomial->terms[t];
        cm_dim product = cm_fixed(term->coefficient);
        for (int f = 0; f < term->count; f++) {
            cm_dim factor = {0, term->factors[f]};
            product = cm_dim_is(product, 1) ? factor : cm_dim_intern(CM_DIM_MUL, product, factor);
        }
        sum = t ? cm_dim_intern(CM_DIM_ADD, sum, product) : product;
    }
    return sum;
}

static const struct term one = {1, 0, {NULL}}, minus_one = {-1, 0, {NULL}};

static int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static cm_dim combine_fixed(cm_expression_kind kind, int64_t a, int64_t b) {
    int64_t result = kind == CM_DIM_MIN   ? CM_MIN(a, b)
                     : kind == CM_DIM_MAX ? CM_MAX(a, b)
                     : a == 1             ? b
                                          : a;
    bool failed = (kind == CM_DIM_ADD && __builtin_add_overflow(a, b, &result)) ||
                  (kind == CM_DIM_MUL && __builtin_mul_overflow(a, b, &result)) ||
                  (kind == CM_DIM_DIV && (b == 0 || (b == -1 && a == INT64_MIN)));
    if (!failed) return cm_fixed(kind == CM_DIM_DIV ? floor_div(a, b) : result);
    const char *sign = kind == CM_DIM_ADD ? "+" : kind == CM_DIM_MUL ? "*" : "/";
    cm_fail(CM_ERROR_SHAPE, "the size %" PRId64 " %s %" PRId64 " is out of range", a, sign, b);
    return cm_dim_invalid();
}

/* Long division, where it leaves nothing over. */
static bool divide_exactly(struct polynomial top, const struct polynomial *bottom, cm_dim b,
                           struct polynomial *whole) {
    struct term leading = bottom->terms[0];
    int64_t sign = leading.coefficient < 0 ? -1 : 1;
    if (__builtin_mul_overflow(leading.coefficient, sign, &leading.coefficient)) return false;
    while (top.count) {
        struct term term = top.terms[0];
        if (!divide_term(&term, &leading) || !multiply_term(&term, sign < 0 ? &minus_one : &one) ||
            !add_term(whole, &term) || !multiply_term(&term, &minus_one) || !expand(&top, b, &term))
            return false;
    }
    return true;
}

/* floor((b q + r) / b) = q + floor(r / b). A fixed divisor leaves a constant in 0 to b - 1. */
static cm_dim divide(cm_dim a, cm_dim b) {
    struct polynomial top = {0}, bottom = {0}, whole = {0}, rest = {0};
    if (cm_dim_same(a, b)) return cm_fixed(1);
    if (!expand(&top, a, &one) || !expand(&bottom, b, &one) || !bottom.count)
        return cm_dim_intern(CM_DIM_DIV, a, b);
    if (bottom.count > 1 || bottom.terms[0].coefficient < 0)
        return divide_exactly(top, &bottom, b, &whole) ? rebuild(&whole)
                                                       : cm_dim_intern(CM_DIM_DIV, a, b);
    for (int i = 0; i < top.count; i++) {
        struct term *term = &top.terms[i];
        if (!term->count && !b.expression) {
            int64_t left = term->coefficient % b.size;
            add_term(&whole, &(struct term){floor_div(term->coefficient, b.size), 0, {NULL}});
            add_term(&rest, &(struct term){left < 0 ? left + b.size : left, 0, {NULL}});
        } else {
            add_term(divide_term(term, &bottom.terms[0]) ? &whole : &rest, term);
        }
    }
    cm_dim left = rebuild(&rest);
    if (!left.expression && (!left.size || !b.expression)) return rebuild(&whole);
    return cm_dim_add(rebuild(&whole), cm_dim_intern(CM_DIM_DIV, left, b));
}

static bool known_at_most(cm_dim a, cm_dim b) {
    if (!b.expression && b.size >= beyond_any_size) return true;
    if (!a.expression && a.size <= -beyond_any_size) return true;
    if (a.expression && a.expression->kind == CM_DIM_MIN &&
        (cm_dim_same(a.expression->a, b) || cm_dim_same(a.expression->b, b)))
        return true;
    struct polynomial gap = {0};
    return expand(&gap, b, &one) && expand(&gap, a, &minus_one) &&
           cm_dim_is_nonnegative(rebuild(&gap));
}

/* Whether `whole` is `part`, or a broadcast that takes it in. */
static bool covers(cm_dim whole, cm_dim part) {
    if (cm_dim_same(whole, part) || cm_dim_is(part, 1)) return true;
    if (part.expression && part.expression->kind == CM_DIM_BROADCAST)
        return covers(whole, part.expression->a) && covers(whole, part.expression->b);
    return whole.expression && whole.expression->kind == CM_DIM_BROADCAST &&
           (covers(whole.expression->a, part) || covers(whole.expression->b, part));
}

cm_dim cm_dim_combine(cm_expression_kind kind, cm_dim a, cm_dim b) {
    if (!a.expression && !b.expression) return combine_fixed(kind, a.size, b.size);
    if (cm_dim_is_invalid(a) || cm_dim_is_invalid(b)) return cm_dim_invalid();
    if (kind == CM_DIM_DIV) return cm_dim_is(b, 0) ? combine_fixed(kind, 1, 0) : divide(a, b);

    struct polynomial result = {0};
    if (kind == CM_DIM_ADD && expand(&result, a, &one) && expand(&result, b, &one))
        return rebuild(&result);
    if (kind == CM_DIM_MUL && expand_product(&result, a, b, &one)) return rebuild(&result);
    if (kind == CM_DIM_MIN || kind == CM_DIM_MAX) {
        if (known_at_most(a, b)) return kind == CM_DIM_MIN ? a : b;
        if (known_at_most(b, a)) return kind == CM_DIM_MIN ? b : a;
    }
    if (kind == CM_DIM_BROADCAST) {
        if (covers(a, b)) return a;
        if (covers(b, a)) return b;
        if (!a.expression || !b.expression) return cm_dim_either(a, b);
    }
    bool swap = !a.expression || (b.expression && b.expression->hash < a.expression->hash);
    return swap ? cm_dim_intern(kind, b, a) : cm_dim_intern(kind, a, b);
}

cm_dim cm_dim_add(cm_dim a, cm_dim b) {
    return cm_dim_combine(CM_DIM_ADD, a, b);
}

cm_dim cm_dim_sub(cm_dim a, cm_dim b) {
    return cm_dim_add(a, cm_dim_mul(b, cm_fixed(-1)));
}

cm_dim cm_dim_mul(cm_dim a, cm_dim b) {
    return cm_dim_combine(CM_DIM_MUL, a, b);
}

cm_dim cm_dim_div(cm_dim a, cm_dim b) {
    return cm_dim_combine(CM_DIM_DIV, a, b);
}

cm_dim cm_dim_min(cm_dim a, cm_dim b) {
    return cm_dim_combine(CM_DIM_MIN, a, b);
}

cm_dim cm_dim_max(cm_dim a, cm_dim b) {
    return cm_dim_combine(CM_DIM_MAX, a, b);
}
