/* The short way for small eager ops, against the long way, which a leading axis on one side forces.
 */
#include "base/memory.h"
#include "support/test.h"

TEST(the_shortcut_gives_the_bits_of_the_long_way) {
    cm_cpu();
    cm_tensor *(*const functions[])(cm_tensor *, cm_tensor *) = {
        cm_add, cm_sub, cm_mul, cm_div, cm_pow, cm_minimum, cm_atan2, cm_less, cm_logical_and};
    cm_tensor *all = cm_randn(CM_SHAPE(3, 37)), *a = cm_select(all, 0, 1),
              *b = cm_select(all, 0, 2);
    for (size_t i = 0; i < COUNT(functions); i++) {
        cm_tensor *y = functions[i](a, b), *expected = functions[i](a, cm_unsqueeze(b, 0));
        ck_assert(cm_dtype_of(y) == cm_dtype_of(expected) && cm_rank(y) == 1);
        ck_assert_mem_eq(cm_data(y), cm_data(expected), 37 * cm_dtype_size(cm_dtype_of(y)));
    }
}

TEST(a_small_result_is_one_allocation_which_its_views_keep) {
    cm_tensor *x = FLOATS(1, 2, 3);
    cm_neg(x); /* opens the CPU */
    cm_scope scope = cm_scope_begin();
    uint64_t before = cm_allocation_count();
    cm_tensor *sum = cm_add(x, x);
    ck_assert_uint_eq(cm_allocation_count() - before, 1);
    ck_assert_uint_eq((uintptr_t)cm_data(sum) % 64, 0);
    ck_assert(cm_item(cm_scope_return(scope, cm_select(sum, 0, 2))) == 6);
}
