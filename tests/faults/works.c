#include "faults/works.h"

#include "io/pictures.h"

#include <string.h>
#include <zlib.h>

/* Text as a result. */
static cm_tensor *bytes_of(const char *text) {
    return text ? cm_tensor_new(CM_U8, CM_SHAPE(strlen(text)), text) : NULL;
}

/* ---- Models ---- */

static cm_tensor *build(struct world *world) {
    cm_seed(2);
    cm_module *net = new_network();
    cm_adamw(net, 0.01);
    return cm_forward(net, world->images);
}

static cm_tensor *train_eagerly(struct world *world) {
    train_step(world, CM_TENSORS(world->images, world->labels));
    return NULL;
}

static cm_tensor *train_compiled(struct world *world) {
    cm_call(cm_compile(train_step, world), CM_TENSORS(world->images, world->labels));
    return NULL;
}

static cm_tensor *export(struct world *world) {
    cm_export(world->net, "net.onnx", IMAGES, .external_data = true);
    return NULL;
}

static cm_tensor *load_and_run(struct world *world) {
    cm_session *session = cm_session_open("net.onnx", .provider = "cpu");
    return cm_session_run(session, CM_TENSORS(world->images));
}

static cm_tensor *quantize(struct world *world) {
    cm_module *net = cm_import("net.onnx");
    cm_convert_weights(net, CM_Q8);
    return cm_forward(net, world->images);
}

static cm_tensor *save_and_restore(struct world *world) {
    cm_checkpoint *checkpoint = cm_checkpoint_new(world->net, .optimizer = world->adamw);
    cm_set_string_property(checkpoint, "name", "first");
    if (cm_checkpoint_save(checkpoint, "run")) return NULL;
    cm_checkpoint_restore(cm_checkpoint_open("run"), world->net, .optimizer = world->adamw);
    return NULL;
}

static cm_tensor *validate(struct world *world) {
    cm_loader *loader = cm_loader_new(CM_TENSORS(world->images, world->labels), 4, .prefetch = 1);
    cm_trainer *trainer = cm_trainer_new(world->net, NULL, .loss = {"cross_entropy"});
    return cm_scalar(cm_score_of(cm_validate(trainer, loader), "loss"));
}

static cm_tensor *fit(struct world *world) {
    cm_module *net = cm_import("net.onnx");
    cm_loader *loader = cm_loader_new(CM_TENSORS(world->images, world->labels), 4);
    cm_trainer *trainer = cm_trainer_new(net, cm_sgd(net, 0.1), .loss = {"cross_entropy"});
    const cm_fit_state *state = cm_fit(trainer, loader, .history = "log.csv", .plot = "loss.svg",
                                       .checkpoint = "run", .restore_best = true);
    return state ? cm_scalar(state->loss) : NULL;
}

static cm_tensor *convert(struct world *world) {
    (void)world;
    if (cm_convert("net.onnx", "half.onnx", .weights = CM_F16)) return NULL;
    return bytes_of(cm_model_dot(cm_model_open("half.onnx")));
}

static cm_tensor *serve(struct world *world) {
    static const char text[] =
        "{\"provider\": \"cpu\", \"settings\": {\"memory_limit_bytes\": 1000000000000000}}";
    cm_session_options *options = CM_SESSION_OPTIONS(.threads = 1);
    if (cm_session_options_from_json(options, text) || cm_session_options_save(options, "o.json") ||
        cm_session_options_load(options, "o.json"))
        return NULL;
    cm_manager *manager = cm_manager_new_with(options);
    if (cm_manager_load(manager, "net", "net.onnx")) return NULL;
    cm_profile *profile = cm_profile_new();
    cm_tensor *result =
        cm_job_wait(cm_session_start(cm_manager_find(manager, "net"), CM_TENSORS(world->images),
                                     NULL, NULL, .profile = profile));
    cm_profile_save(profile, "profile.json");
    return result;
}

/* ---- Data ---- */

static void write_data(void) {
    static const char table[] = "\xef\xbb\xbfwidth;\"the height\";kind\n1,5;2;cat\n3;4,25;dog\n";
    save_bytes("table.csv", table, strlen(table));
    save_bytes("wide.csv",
               "\xff\xfe"
               "1\0\t\0"
               "2\0\n",
               10);
    gzFile idx = gzopen("numbers.gz", "wb");
    ck_assert(gzwrite(idx, "\0\0\b\1\0\0\0\2ab", 10) && gzclose(idx) == Z_OK);
    save_png("set/cat/a.png", SIDE, 7);
    save_jpeg("set/cat/b.jpg");
}

static cm_tensor *read_tables(struct world *world) {
    (void)world;
    const char *const *classes = cm_csv_classes("table.csv", .column = "kind");
    if (!*classes) return NULL;
    return cm_tuple(cm_read_csv("table.csv", .exclude = CM_NAMES("kind")), cm_read_csv("wide.csv"),
                    cm_read_csv("table.csv", .column = "kind", .classes = classes));
}

static cm_tensor *read_images(struct world *world) {
    (void)world;
    cm_loader *loader = cm_image_loader("set", CM_IMAGE_OPTIONS(.height = 3, .width = 5), 2);
    cm_tensor *const *batch = cm_loader_next(loader);
    return batch ? batch[0] : NULL;
}

static cm_tensor *keep_arrays(struct world *world) {
    if (cm_write_npy("x.npy", world->images) || cm_write_tensor_proto("x.pb", world->labels, "x"))
        return NULL;
    return cm_tuple(cm_read_npy("x.npy"), cm_read_tensor_proto("x.pb"), cm_read_idx("numbers.gz"));
}

/* ---- Text ---- */

#ifndef CM_NO_TEXT
#include "text/tiny_tokenizers.h"

static const char *const tokenizer_files[TINY_COUNT] = {"0.json", "1.json", "2.json", "3.json"};

static cm_tensor *look_up(void *table, cm_tensor *const x[]) {
    return cm_embedding(x[0], table);
}

static void write_text_models(void) {
    for (int kind = 0; kind < TINY_COUNT; kind++) {
        tiny_tokenizer(kind);
        ck_assert(!rename("tokenizer.json", tokenizer_files[kind]));
    }
    cm_export_function(look_up, cm_randn(CM_SHAPE(12, 12)), "model.onnx",
                       CM_INPUTS(CM_INPUT("input_ids", CM_I64, CM_SHAPE("batch", "length"))));
    static const char config[] = "{\"max_position_embeddings\": 64, \"id2label\": {\"0\": \"no\"}}";
    save_bytes("config.json", config, strlen(config));
    tiny_tokenizer(BYTE_FALLBACK);
}

static cm_tensor *tokenize(struct world *world) {
    (void)world;
    cm_tensor *results[2 * TINY_COUNT + 1] = {NULL};
    for (int kind = 0, count = 0; kind < TINY_COUNT; kind++) {
        cm_tokenizer *tokenizer = cm_tokenizer_open(tokenizer_files[kind]);
        const cm_encoded_batch *batch =
            cm_encode_batch(tokenizer, CM_NAMES("aaaaa Caf\xc3\xa9s \xf0\x9f\x98\x80", "a"), NULL);
        if (!batch) return NULL;
        const cm_encoding *first = batch->encodings[0];
        results[count++] = batch->ids;
        results[count++] = bytes_of(cm_decode(tokenizer, first->ids, first->count));
    }
    return cm_scope_status() ? NULL : cm_tuple_list(results);
}

#define ON_THE_CPU .session = CM_SESSION_OPTIONS(.provider = "cpu")

static cm_tensor *embed(struct world *world) {
    (void)world;
    return cm_embed_batch(cm_pipeline_open(CM_EMBEDDER, ".", ON_THE_CPU), CM_NAMES("a aa", "a"));
}

static cm_tensor *generate(struct world *world) {
    (void)world;
    const cm_generation *story =
        cm_generate(cm_pipeline_open(CM_GENERATOR, ".", ON_THE_CPU), "a", .max_tokens = 3,
                    .top_p = 0.9, .seed = 1, .repetition_penalty = 2, .stop = CM_NAMES("!"));
    return story ? bytes_of(story->text) : NULL;
}
#endif

#define WORK(name, prepare) \
    { #name, name, prepare }
const struct work works[] = {
    WORK(build, NULL),
    WORK(train_eagerly, NULL),
    WORK(train_compiled, NULL),
    WORK(export, NULL),
    WORK(load_and_run, NULL),
    WORK(quantize, NULL),
    WORK(save_and_restore, NULL),
    WORK(validate, NULL),
    WORK(fit, NULL),
    WORK(convert, NULL),
    WORK(serve, NULL),
    WORK(read_tables, write_data),
    WORK(read_images, write_data),
    WORK(keep_arrays, write_data),
#ifndef CM_NO_TEXT
    WORK(tokenize, write_text_models),
    WORK(embed, write_text_models),
    WORK(generate, write_text_models),
#endif
};
const int work_count = COUNT(works);
