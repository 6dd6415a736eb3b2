/* Exports the random programs from seed FIRST up to seed END, and compares each in Cameo's runtime
 * with its eager results. They go to the folder that PROGRAMS names, in the ONNX test layout, for
 * test_programs.py. A program that fails here leaves SEED.txt there, which says how. */
#include "onnx/random_program.h"

#include "base/folder.h"
#include "ops/random.h"
#include "ops/table.h"
#include "trace/apply.h"
#include "trace/trace.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int setting(const char *name) {
    const char *text = getenv(name);
    ck_assert_msg(text, "%s is not set", name);
    return (int)strtol(text, NULL, 10);
}

/* Adding at indices has no operator before opset 16. */
static void export_program(random_program *program, const char *folder) {
    cm_scope scope = cm_scope_begin();
    cm_export_function(run_program, program, folder, program->ports, .opset = program->opset,
                       .doc = describe_program(program), .test_layout = true,
                       .examples = program->examples);
    if (!cm_scope_end(scope)) return;
    if (program->opset < 16 && strstr(cm_last_error(), "scatter_add needs opset 16")) {
        program->opset += 3;
        export_program(program, folder);
    } else {
        cm_fail(cm_last_status(), "%s", cm_format("%s", cm_last_error()));
    }
}

static void check_program(random_program *program, const char *folder) {
    export_program(program, folder);
    cm_session *session = cm_session_open(cm_format("%s/model.onnx", folder), .provider = "cpu");
    for (int sizing = 0; sizing < PROGRAM_SIZINGS && !cm_scope_status(); sizing++) {
        cm_tensor *x[PROGRAM_INPUTS + 1] = {NULL};
        for (int i = 0; i < PROGRAM_INPUTS; i++) x[i] = cm_at(program->examples[sizing], i);
        double error = program_error(cm_session_run(session, x), run_program(program, x));
        if (error > PROGRAM_TOLERANCE)
            cm_fail(CM_ERROR_RANGE, "Cameo's runtime is off by %g on data set %d", error, sizing);
    }
}

TEST(programs) {
    const char *folder = getenv("PROGRAMS");
    ck_assert(folder && !chdir(folder));
    cm_set_threads(1);
    prepare_programs();
    for (int seed = setting("FIRST"), end = setting("END"); seed < end; seed++) {
        cm_scope scope = cm_scope_begin();
        random_program *program = draw_program(seed);
        ck_assert_msg(program, "seed %d makes no program", seed);
        check_program(program, cm_format("%d", seed));
        if (cm_scope_status()) {
            FILE *report = fopen(cm_format("%d.txt", seed), "w");
            ck_assert_ptr_nonnull(report);
            fprintf(report, "%s\n%s\n", cm_last_error(), describe_program(program));
            fclose(report);
        }
        cm_scope_end(scope);
    }
}

static cm_tensor *take_apart(void *seen, const cm_request *request) {
    cm_map_put(seen, (uintptr_t)request->op, seen);
    return request->op->body ? cm_decompose(request) : cm_record(request);
}

/* An op counts if an output depends on it, itself or as part of a composite. */
TEST(every_op_is_reached) {
    prepare_programs();
    cm_map seen = {0};
    for (int seed = setting("FIRST"), end = setting("END"); seed < end; seed++) {
        cm_scope scope = cm_scope_begin();
        random_program *program = draw_program(seed);
        ck_assert_msg(program, "seed %d makes no program", seed);
        cm_type types[PROGRAM_INPUTS];
        for (int i = 0; i < PROGRAM_INPUTS; i++)
            types[i] = (cm_type){CM_F32, program->ports[i].shape};
        cm_graph *graph =
            cm_trace_function(run_program, program, types, PROGRAM_INPUTS, CM_TRACE_INFERENCE);
        assert_ok();
        for (size_t i = 0; i < graph->nodes.count; i++)
            cm_map_put(&seen, (uintptr_t)graph->nodes.items[i]->request.op, &seen);
        cm_graph_rewrite(graph, take_apart, &seen);
        ck_assert(!cm_scope_end(scope));
    }
    const cm_op *op;
    for (size_t i = 0; (op = cm_op_at(i)); i++)
        ck_assert_msg(cm_map_get(&seen, (uintptr_t)op) || op == &cm_op_uniform,
                      "no program uses %s", op->name);
    cm_map_free(&seen);
}
