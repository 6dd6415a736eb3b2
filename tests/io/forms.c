/* What holds for every reader: it names a file of another kind, and minds neither the path nor the
 * locale. And names from a file stay text. */
#include "support/files.h"
#include "support/test.h"

#include "base/budget.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "nn/module.h"

#include <cameo/checkpoint.h>
#include <cameo/csv.h>
#include <cameo/image.h>

#include <locale.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *text_of(const char *path) {
    cm_bytes bytes = {0};
    ck_assert(!cm_read_file(path, &bytes));
    return cm_format("%.*s", (int)bytes.size, (const char *)bytes.data);
}

#define PORTS CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 40)))

/* ---- Files of another kind ---- */

#define BYTES(literal) literal, sizeof(literal) - 1

static const struct {
    const char *start;
    size_t size;
    const char *kind;
} strangers[] = {
    {BYTES(""), "it is empty"},
    {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"),
     "it is a Git LFS pointer"},
    {BYTES("\n\n<!DOCTYPE html>\n<html lang=\"en\">"), "it is an HTML page"},
    {BYTES("\xef\xbb\xbf<HTML><BODY>404"), "it is an HTML page"},
    {BYTES("<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied"), "it is XML"},
    /* The starts of what torch.save writes, in its old format and in its new. */
    {BYTES("\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19.\x80\2M\xe9\3."), "it is a PyTorch pickle"},
    {BYTES("PK\3\4\0\0\b\b\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x0c\0\x16\0net/data.pklFB"),
     "it is a PyTorch pickle"},
    {BYTES("GGUF\3\0\0\0\x23\1\0\0"), "it is a GGUF file"},
};

TEST_EACH(every_reader_names_a_stranger, COUNT(strangers)) {
    save_bytes("a", strangers[_i].start, strangers[_i].size);
#define assert_names(call) assert_fails(call, CM_ERROR_FORMAT, strangers[_i].kind)
    assert_names(cm_session_open("a"));
    assert_names(cm_model_open_memory(strangers[_i].start, strangers[_i].size));
    assert_names(cm_read_tensor_proto("a"));
    assert_names(cm_read_value_proto("a", CM_VALUE_SEQUENCE));
    assert_names(cm_read_npy("a"));
    assert_names(cm_read_idx("a"));
    assert_names(cm_read_safetensors("a"));
    assert_names(cm_checkpoint_open("a"));
    assert_names(cm_read_csv("a"));
    assert_names(cm_read_image("a"));
    assert_names(cm_session_options_load(CM_SESSION_OPTIONS(), "a"));
#ifndef CM_NO_TEXT
    assert_names(cm_tokenizer_open("a"));
#endif
}

/* Reading them whole would pass the budget. */
TEST(a_large_stranger_is_named_by_its_start) {
    save_bytes("a", BYTES("GGUF\3\0\0\0\x23\1\0\0"));
    save_bytes("b", BYTES("{"));
    ck_assert(!truncate("a", 5LL << 30) && !truncate("b", (1 << 30) + 1));
    cm_budget budget = {1 << 20}, *outer = cm_budget_switch(&budget);
    assert_fails(cm_read_npy("a"), CM_ERROR_FORMAT, "a GGUF file");
    assert_fails(cm_read_idx("a"), CM_ERROR_FORMAT, "a GGUF file");
    assert_fails(cm_read_image("a"), CM_ERROR_FORMAT, "a GGUF file");
    assert_fails(cm_session_options_load(CM_SESSION_OPTIONS(), "a"), CM_ERROR_FORMAT,
                 "a GGUF file");
    assert_fails(cm_session_options_load(CM_SESSION_OPTIONS(), "b"), CM_ERROR_UNSUPPORTED,
                 "limit of 1024 MiB");
    cm_budget_switch(outer);
}

TEST(a_pipe_in_a_folder_is_not_waited_for) {
    ck_assert(!cm_make_folder("set/cat") && !mkfifo("set/cat/a.png", 0600));
    assert_fails(cm_image_loader("set", NULL, 1), CM_ERROR_FILE, "not a regular file");
#ifndef CM_NO_TEXT
    ck_assert(!mkfifo("set/tokenizer.json", 0600));
    assert_fails(cm_tokenizer_open("set"), CM_ERROR_FILE, "not a regular file");
#endif
}

/* Before its graph starts, a model is too short to tell. */
TEST(a_model_that_is_cut_anywhere_is_called_cut_off) {
    cm_exported_bytes whole;
    cm_export(cm_nn_linear(40, 1), NULL, PORTS, .to_memory = &whole, .producer = "");
    assert_ok();
    for (size_t cut = 16; cut < whole.size; cut++)
        assert_fails(cm_model_open_memory(whole.data, cut), CM_ERROR_FORMAT, "is cut off");
}

TEST(external_data_that_was_not_fetched_whole) {
    cm_export(cm_nn_linear(40, 40), "net.onnx", PORTS, .external_data = true);
    const char *const *name = cm_list_folder(".");
    while (!strstr(*name, ".data")) name++;
    ck_assert(!truncate(*name, 5000));
    assert_fails(cm_session_open("net.onnx"), CM_ERROR_FORMAT, ".data' is cut off");
    /* Both are long enough for the weights. */
    for (size_t i = 1; i <= 2; i++) {
        const char *text = cm_format("%-9000s", strangers[i].start);
        save_bytes(*name, text, strlen(text));
        assert_fails(cm_session_open("net.onnx"), CM_ERROR_FORMAT, strangers[i].kind);
    }
}

/* ---- Paths and locales ---- */

static void write_and_read_all(const char *folder) {
#define AT(name) cm_format("%s/%s", folder, name)
    ck_assert(!cm_make_folder(folder));
    cm_module *net = cm_nn_linear(40, 40);
    cm_tensor *x = cm_randn(CM_SHAPE(2, 40));
    cm_export(net, AT("mon réseau.onnx"), PORTS, .external_data = true);
    cm_profile *profile = cm_profile_new();
    cm_session *session = cm_session_open(AT("mon réseau.onnx"), .provider = "cpu");
    assert_close(cm_session_run(session, CM_TENSORS(x), .profile = profile), cm_forward(net, x),
                 1e-5);
    cm_profile_save(profile, AT("trace é.json"));
    const char *time = strstr(text_of(AT("trace é.json")), "\"dur\":") + strlen("\"dur\":");
    ck_assert(time[strspn(time, "0123456789.e-")] == '}');

    cm_write_npy(AT("x é.npy"), x);
    assert_equal(cm_read_npy(AT("x é.npy")), x);
    cm_write_tensor_proto(AT("x é.pb"), x, "é");
    assert_equal(cm_read_tensor_proto(AT("x é.pb")), x);

    cm_checkpoint *checkpoint = cm_checkpoint_new(net);
    cm_set_float_property(checkpoint, "loss", 0.25);
    cm_checkpoint_save(checkpoint, AT("run é.safetensors"));
    ck_assert(cm_float_property(cm_checkpoint_open(AT("run é.safetensors")), "loss") == 0.25);

    save_bytes(AT("table é.csv"), BYTES("\xef\xbb\xbfx\n1.5\n2.5e-1\n"));
    assert_equal(cm_read_csv(AT("table é.csv"), .column = "x"), FLOATS(1.5f, 0.25f));

    save_bytes(AT("é.json"), BYTES("\xef\xbb\xbf{\"settings\": {\"time_limit_ms\": 2.5}}"));
    cm_session_options *options = CM_SESSION_OPTIONS();
    cm_session_options_load(options, AT("é.json"));
    const char *json = cm_session_options_to_json(options);
    assert_ok();
    ck_assert(strstr(json, "\"time_limit_ms\": 2.5\n"));

#ifndef CM_NO_TEXT
    save_bytes(AT("tokenizer.json"),
               BYTES("\xef\xbb\xbf{\"x\": 0.5, \"model\": {\"type\": \"Unigram\", \"unk_id\": 0, "
                     "\"vocab\": [[\"?\", 0], [\"a\", -1.4], [\"aa\", -2.5]]}}"));
    const cm_encoding *encoding = cm_encode(cm_tokenizer_open(folder), "aa");
    ck_assert(encoding && encoding->count == 1);
#endif
}

TEST(paths_may_hold_spaces_accents_and_other_encodings) {
    write_and_read_all("mes modèles/100% sûr");
    write_and_read_all("mod\xe8les");
}

/* Compiles a locale that has only its numbers, and makes it the program's. */
static void use_decimal_mark(const char *code, const char *mark) {
    const char *source = cm_format("LC_NUMERIC\ndecimal_point \"<%s>\"\nthousands_sep \".\"\n"
                                   "grouping 3;3\nEND LC_NUMERIC\n",
                                   code);
    save_bytes("numbers", source, strlen(source));
    char *command[] = {"localedef", "--quiet",   "-c",   "-f", "UTF-8",
                       "-i",        "./numbers", "./xx", NULL};
    pid_t child;
    ck_assert(!posix_spawnp(&child, command[0], NULL, NULL, command, environ));
    ck_assert(waitpid(child, NULL, 0) == child);
    ck_assert(!setenv("LOCPATH", ".", true));
    ck_assert_msg(setlocale(LC_NUMERIC, "xx"), "localedef needs Debian's package 'locales'");
    ck_assert_str_eq(cm_format("%.1f", 1.5), cm_format("1%s5", mark));
}

/* German's mark is a comma, and Pashto's takes two bytes. */
TEST_EACH(the_locale_changes_no_file, 2) {
    use_decimal_mark(_i ? "U066B" : "U002C", _i ? "\xd9\xab" : ",");
    write_and_read_all("files");
}

/* ---- Names ---- */

#define HOSTILE "../a\x1b[2J\n\xe2\x80\xa8\xff\"é"
#define SHOWN "../a\\x1b[2J\\x0a\\xe2\\x80\\xa8\\xff\"é"

TEST(the_printable_form_is_whole_characters_of_utf8) {
    cm_text text = cm_printable_text(HOSTILE);
    ck_assert_str_eq(text.chars, SHOWN);
    /* An overlong form, a surrogate, a code past the last, a C1 control, and a stump. */
    text = cm_printable_text("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xc2\x9b 😀 \xe2\x82");
    ck_assert_str_eq(text.chars,
                     "\\xc0\\xaf \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xc2\\x9b 😀 \\xe2\\x82");
    char cut[4];
    ck_assert_uint_eq(cm_make_printable(cut, sizeof cut, "abéc"), 5);
    ck_assert_str_eq(cut, "ab");
}

static void write_log(void *stream, cm_log_level level, const char *id, const char *tag,
                      const char *message) {
    (void)level, (void)id, (void)tag;
    fprintf(stream, "%s\n", message);
}

/* The file's weight, input and axis all get that name. */
static cm_model *hostile_model(void) {
    static const char marks[] = "@@@@@@@@@@@@@@@@";
    _Static_assert(sizeof marks == sizeof HOSTILE, "a name keeps its length");
    cm_module *net = cm_module_new("Net", NULL, NULL, 0), *layer = cm_nn_linear(4, 2);
    cm_add_child(net, marks, layer);
    cm_exported_bytes file;
    cm_export_function(cm_module_callback, layer, NULL,
                       CM_INPUTS(CM_INPUT(marks, CM_F32, CM_SHAPE(marks, 4))), .module = net,
                       .to_memory = &file);
    assert_ok();
    for (char *at; (at = memmem(file.data, file.size, marks, strlen(marks)));)
        memcpy(at, HOSTILE, sizeof marks - 1); // NOLINT(bugprone-not-null-terminated-result)
    return cm_model_open_memory(file.data, file.size);
}

TEST(what_the_library_writes_of_a_name_is_printable) {
    cm_model *model = hostile_model();
    FILE *stream = fopen("printed", "w");
    cm_session *session = cm_model_session(model, .provider = "cpu", .log = write_log,
                                           .log_context = stream, .log_level = CM_LOG_VERBOSE);
    assert_fails(cm_session_run(session, CM_TENSORS(FLOATS(1))), CM_ERROR_SHAPE, SHOWN);
    cm_profile *profile = cm_profile_new();
    cm_session_run(session, CM_TENSORS(cm_ones(CM_SHAPE(1, 4))), .profile = profile);
    cm_print_profile(stream, profile);
    cm_profile_save(profile, "trace.json");
    cm_print_summary(stream, cm_model_module(model));
    cm_print(stream, cm_tensor_new(CM_STRING, CM_SHAPE(1), (const char *[]){HOSTILE}));
    ck_assert(!fclose(stream));
    assert_ok();
    const char *texts[] = {text_of("printed"), text_of("trace.json"), cm_model_dot(model)};
    for (size_t i = 0; i < COUNT(texts); i++) {
        ck_assert(strstr(texts[i], "x1b[2J"));
        ck_assert(!strpbrk(texts[i], "\x1b\xff\xa8") && !strstr(texts[i], "[2J\n"));
    }
}
