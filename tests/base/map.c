#include "base/map.h"
#include "support/test.h"

TEST(a_map_finds_what_is_left_after_any_removals) {
    enum { KEYS = 60 };
    bool held[KEYS] = {false};
    size_t count = 0;
    cm_map map = {0};
    for (uint64_t step = 0; step < 3000; step++) {
        uint64_t at = cm_hash(1, step) % KEYS;
        bool adds = cm_hash(2, step) >> 63;
        ck_assert(cm_map_put(&map, at + 1, adds ? &held[at] : NULL));
        count = count - held[at] + adds;
        held[at] = adds;
        bool agrees = map.count == count;
        for (uint64_t i = 0; i < KEYS; i++)
            agrees &= cm_map_get(&map, i + 1) == (held[i] ? &held[i] : NULL);
        ck_assert(agrees);
    }
    cm_map_free(&map);
}
