#include "support/test.h"

#include <cameo/csv.h>

#include <stdlib.h>
#include <string.h>

static const char *saved_bytes(const char *bytes, size_t size) {
    FILE *file = fopen("table.csv", "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
    return "table.csv";
}

static const char *saved(const char *text) {
    return saved_bytes(text, strlen(text));
}

static cm_tensor *rows_of(cm_tensor *cells, int columns) {
    return cm_reshape(cells, CM_SHAPE(-1, columns));
}

static const char *const spellings[] = {
    "a,b,c\n1.5,-2,1234.25\n0.12,1,7\n",
    "1.5,-2,1234.25\n0.12,1,7",
    "\xef\xbb\xbf"
    "a,b,c\r\n1.5,-2,1234.25\r\n0.12,1,7\r\n",
    "\xef\xbb\xbf"
    "1.5,-2,1234.25\r0.12,1,7\r",
    "a;b;c\n1,5;-2;1234,25\n0,12;1;7\n",
    "1,5;-2;1.234,25\n0,12;1;7\n",
    "a\tb\tc\n1,5\t-2\t1\xc2\xa0"
    "234,25\n12 %\t1\t7\n",
    "a|b|c\n1.5|\xe2\x88\x92"
    "2|1'234.25\n.12|+1|7.\n",
    "\"a\",\"b\",\"c\"\n\"1,5\",\"-2\",\"1234,25\"\n\"0,12\",\"1\",\"7\"\n",
    "a,b,c\n1.5,-2,\"1,234.25\"\n12%,TRUE,7E+00\n",
    "a, b, c\n 1.5 , \"-2\" ,1234.25\t\n1.2e-1, 1, 7\n",
    "\n\na,b,c\n\n1.5,-2,1234.25\n,,\n \n0.12,1,7\n,,\n\n",
    "Results for 2024\n\na,b,c\n1.5,-2,1234.25\n0.12,1,7\n",
    "Results, north;;\nYear;2024;\n;;\na;b;c\n1,5;-2;1234,25\n0,12;1;7\n",
    "2024,,\na,b,c\n1.5,-2,1234.25\n0.12,1,7\n",
    "No header below\n1.5,-2,1234.25\n0.12,1,7\n",
    "sep=;\r\na;b;c\r\n1.5;-2;1234.25\r\n0.12;1;7\r\n",
    ",a,b,c,,\n,1.5,-2,1234.25,,\n,0.12,1,7,,\n",
    "\"say \"\"a\"\"\",\"b;\nin cm\",gr\xf6\xdf"
    "e\n1.5,-2,1234.25\n0.12,1,7\n",
};

TEST_EACH(a_table_reads_alike_however_it_was_saved, COUNT(spellings)) {
    assert_close_in(spellings[_i], cm_read_csv(saved(spellings[_i])),
                    rows_of(FLOATS(1.5F, -2, 1234.25F, 0.12F, 1, 7), 3), 0);
}

TEST_EACH(unicode_text_is_read_in_either_byte_order, 2) {
    const char text[] = "a\tb\r\n1\t2\r\n";
    char wide[2 * sizeof text] = {0};
    wide[_i] = '\xff', wide[!_i] = '\xfe';
    for (size_t i = 0; text[i]; i++) wide[2 * i + 2 + (size_t)_i] = text[i];
    assert_equal(cm_read_csv(saved_bytes(wide, sizeof wide), .column = "b"), FLOATS(2));
    assert_fails(cm_read_csv(saved_bytes(wide, sizeof wide - 1)), CM_ERROR_FORMAT, "UTF-16");
}

static const struct {
    const char *text, *cause;
} faults[] = {
    {"a,b\n1,2\n3,x\n5,6\n", "line 3, column 'b': 'x' is not a number"},
    {"a,b\r\n\r\n1,2\r\n3,\r\n", "line 4, column 'b': the cell is empty"},
    {"a,b\n1,2\n3\n5,6\n", "line 3, column 'b': the line ends before it"},
    {"a,b\n1,2,5\n3,4\n5,6\n7,8\n", "line 2, column 3: '5' is outside the table"},
    {"a,b\n1,5,2\n3,5,4\n", "line 2, column 3: '2' is outside the table"},
    {"a,b\nN/A,N/A\n3,4\n", "line 2, column 'a': 'N/A' is not"},
    {"a\nN/A\n3\n4\n", "line 2, column 'a': 'N/A' is not"},
    {"a,b\n1,nan\n3,4\n", "'nan' is not"},
    {"1,2x\n3,4\n5,6\n", "line 1, column 2: '2x' is not"},
    {"1,,\n3,4,5\n6,7,8\n", "line 1, column 2: the cell is empty"},
    {"1,two\n3,4\n5,6\n", "line 1: it has both words and numbers"},
    {"\"a\nb\",c\n1,2\n\"3,4\n5,6\n", "line 4: a quote is never closed"},
    {"a,b\n\"1\"2,3\n", "line 2: a cell goes on after"},
    {"a;b\n7;1.234\n8;2.500\n", "line 2, column 'b': '1.234' may have decimals or thousands"},
    {"a,b\n7,\"1,234\"\n", "'1,234' may have decimals or thousands"},
    {"a;b\n1,5;2\n3;4.5\n",
     "line 3, column 'b': '4.5' is not a number where the decimal mark is ','"},
    {"a\n1,5\n2,5\n", "line 2: its comma may be a decimal mark or a separator"},
    {"a,b\n1,01.02.2024\n", "'01.02.2024' is not"},
    {"a,b\n1,1e39\n", "F32 cannot hold '1e39'"},
    {"a,b\n1,2\n3,4\nTotal,6\n", "line 4, column 'a': 'Total' is not"},
    {"a,b\n", "no rows of numbers"},
    {"a,b\nc,d\n", "no column of numbers"},
    {",,\n\n", "no rows"},
    {"", "it is empty"},
    {"<!DOCTYPE html>\n", "an HTML page"},
    {"PK\3\4", "a zip archive"},
};

TEST_EACH(a_fault_is_named_with_its_line, COUNT(faults)) {
    assert_fails(cm_read_csv(saved(faults[_i].text)), CM_ERROR_FORMAT, faults[_i].cause);
}

TEST(options_settle_a_doubt) {
    const char *path = saved("a;b\n7;1.234\n");
    assert_equal(cm_read_csv(path, .column = "b", .decimal_mark = '.'), FLOATS(1.234F));
    assert_equal(cm_read_csv(path, .column = "b", .decimal_mark = ','), FLOATS(1234));
    path = saved("a\n1,5\n2,5\n");
    assert_equal(cm_read_csv(path, .column = "a", .decimal_mark = ','), FLOATS(1.5F, 2.5F));
    assert_equal(cm_read_csv(path, .separator = ','), rows_of(FLOATS(1, 5, 2, 5), 2));
    path = saved("By,Ann\r\n0,1\r\n3,4\r\n");
    assert_equal(cm_read_csv(path, .header_line = 2, .column = "1"), FLOATS(4));
    assert_fails(cm_read_csv(path, .header_line = -1), CM_ERROR_FORMAT, "line 1, column 1: 'By'");
    assert_fails(cm_read_csv(path, .header_line = 9), CM_ERROR_FORMAT, "no rows");
}

TEST(another_cell_settles_a_doubt) {
    assert_equal(cm_read_csv(saved("a;b\n7;1.234\n0,5;2\n"), .column = "b"), FLOATS(1234, 2));
    assert_equal(cm_read_csv(saved("a;b\n7;1.234\n5;0.125\n"), .column = "b"),
                 FLOATS(1.234F, 0.125F));
    assert_equal(cm_read_csv(saved("a,b\n7,1.234\n"), .column = "b"), FLOATS(1.234F));
}

TEST(columns_are_chosen_by_name_or_number) {
    const char *path = saved(",name,2019,x,x\n0,\"Ann, Jr.\",1,2,3\n1,Bob,4,5,6\n");
    assert_equal(cm_read_csv(path, .exclude = CM_NAMES("name", "1")),
                 rows_of(FLOATS(1, 2, 3, 4, 5, 6), 3));
    assert_equal(cm_read_csv(path, .columns = CM_NAMES("-1", "2019"), .header_line = 1),
                 rows_of(FLOATS(3, 1, 6, 4), 2));
    assert_fails(cm_read_csv(path, .column = "x"), CM_ERROR_FORMAT, "2 columns named 'x'");
    assert_fails(cm_read_csv(saved("a,b\n1,2\n"), .column = "3"), CM_ERROR_ARGUMENT,
                 "no column '3'; it has 2: 'a', 'b'");
    assert_fails(cm_read_csv(path, .exclude = CM_NAMES("a", "b")), CM_ERROR_ARGUMENT, "is left");
    assert_fails(cm_read_csv(path, .decimal_mark = 'x'), CM_ERROR_ARGUMENT, "decimal mark");
    assert_fails(cm_read_csv(path, .dtype = CM_STRING), CM_ERROR_ARGUMENT, "STRING");
    assert_equal(cm_read_csv(path, .column = "B"), FLOATS(2));
    assert_fails(cm_read_csv(saved("who,b\nAnn,2\nBob,3\nTotal,5\n,\n"), .column = "b"),
                 CM_ERROR_FORMAT, "line 4: it holds totals");
}

TEST(integers_are_exact_or_refused) {
    const char *path = saved("n\n9007199254740993\n-9223372036854775808\n3.0\n-0\n");
    assert_equal(cm_sub(cm_read_csv(path, .column = "n", .dtype = CM_I64),
                        INTEGERS(9007199254740993, INT64_MIN, 3, 0)),
                 INTEGERS(0, 0, 0, 0));
    assert_fails(cm_read_csv(saved("9223372036854775808"), .dtype = CM_I64), CM_ERROR_FORMAT,
                 "cannot hold");
    assert_fails(cm_read_csv(saved("2.5"), .dtype = CM_I64), CM_ERROR_FORMAT,
                 "I64 cannot hold '2.5'");
    assert_fails(cm_read_csv(saved("256"), .dtype = CM_U8), CM_ERROR_FORMAT, "U8 cannot hold");
}

TEST(doubles_come_back_as_they_were_printed) {
    enum { ROWS = 600 };
    const double *numbers =
        cm_data(cm_exp(cm_mul(cm_cast(cm_randn(CM_SHAPE(ROWS)), CM_F64), cm_scalar(20))));
    double expected[ROWS];
    FILE *file = fopen("table.csv", "w");
    ck_assert_ptr_nonnull(file);
    for (int i = 0; i < ROWS; i++) {
        char text[128];
        snprintf(text, sizeof text, i % 2 ? "%.*g" : "%.*f", i % 23, numbers[i]);
        expected[i] = strtod(text, NULL);
        fprintf(file, "%s\n", text);
    }
    fclose(file);
    assert_equal(cm_read_csv("table.csv", .column = "1", .dtype = CM_F64),
                 cm_tensor_new(CM_F64, CM_SHAPE(ROWS), expected));
}

TEST(texts_are_read_as_classes) {
    const char *path = saved("Flowers\nwidth;kind\n1,5;rose\n2;\"iris \"\"blue\"\"\"\n3; rose\n");
    const char *const *classes = cm_csv_classes(path, .column = "kind");
    ck_assert_str_eq(classes[0], "iris \"blue\"");
    ck_assert_str_eq(classes[1], "rose");
    ck_assert_ptr_null(classes[2]);
    assert_equal(cm_read_csv(path, .column = "-1", .classes = classes, .dtype = CM_I64),
                 INTEGERS(1, 0, 1));
    assert_fails(cm_read_csv(path, .column = "kind", .classes = CM_NAMES("rose")), CM_ERROR_FORMAT,
                 "line 4, column 'kind'");
    assert_fails(cm_read_csv(path, .classes = CM_NAMES("a", "a")), CM_ERROR_ARGUMENT, "twice");
    assert_fails(ck_assert_ptr_null(cm_csv_classes("absent")[0]), CM_ERROR_FILE, "absent");
    assert_equal(
        cm_read_csv(saved("kind\nb\na\n"), .column = "kind", .classes = CM_NAMES("a", "b")),
        FLOATS(1, 0));
}

TEST(any_mixture_of_its_characters_is_read_or_refused) {
    static const char alphabet[] = "0123,,;;..\n\n\r\"\t -ea%\xc2\xa0";
    enum { TRIALS = 1000, LENGTH = 24 };
    const int64_t *picks = cm_data(cm_randint(0, sizeof alphabet - 1, CM_SHAPE(TRIALS, LENGTH)));
    for (int trial = 0; trial < TRIALS; trial++) {
        char text[LENGTH];
        for (int i = 0; i < LENGTH; i++) text[i] = alphabet[*picks++];
        cm_scope scope = cm_scope_begin();
        cm_tensor *x = cm_read_csv(saved_bytes(text, (size_t)trial % LENGTH + 1));
        ck_assert(cm_status_of(x) ? strstr(cm_error_of(x), "table.csv") != NULL : cm_rank(x) == 2);
        cm_scope_end(scope);
    }
}
