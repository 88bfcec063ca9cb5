// Runs a model.gguf with ggml, from the file alone. docs/reference/export-formats.md describes the file, and how to build this.
//
// It reads rows of features from standard input, as numbers with spaces between them, and prints each row's scores.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <gguf.h>

enum { FORMAT_VERSION = 1, BATCH_ROWS = 64, TENSORS_PER_STEP = 8, LONGEST_KEY = 256 };

typedef struct ggml_tensor tensor;

static struct gguf_context *file;
static struct ggml_context *weights;
static struct ggml_context *context;
static int64_t input_count;
static tensor **inputs;

static void fail(const char *problem, const char *subject) {
    fprintf(stderr, "%s: %s\n", problem, subject);
    exit(2);
}

static int64_t key(const char *name) {
    int64_t id = gguf_find_key(file, name);
    if (id < 0) fail("the file lacks a key", name);
    return id;
}

static int64_t step_key(const char *step, const char *part) {
    char name[LONGEST_KEY];
    snprintf(name, sizeof name, "shardline.step.%s.%s", step, part);
    return key(name);
}

// An input, a weight or the result of an earlier step. Inputs' names may be longer than ggml's for its tensors.
static tensor *operand(const char *step, size_t place) {
    const char *name = gguf_get_arr_str(file, step_key(step, "operands"), place);
    int64_t input_names = key("shardline.input.names");
    for (int64_t index = 0; index < input_count; index++) {
        if (!strcmp(name, gguf_get_arr_str(file, input_names, index))) return inputs[index];
    }
    tensor *weight = ggml_get_tensor(weights, name);
    return weight ? weight : ggml_get_tensor(context, name);
}

static tensor *transposed(tensor *x, int first, int second, int third) {
    return ggml_cont(context, ggml_permute(context, x, first, second, third, 3));
}

// ggml repeats only the second operand to fit the first.
static tensor *repeated_for(tensor *x, const tensor *y) {
    if (ggml_can_repeat(y, x)) return x;
    return ggml_repeat_4d(context, x, y->ne[0], y->ne[1], x->ne[2], 1);
}

static tensor *added(tensor *x, tensor *y) {
    if (x->type == GGML_TYPE_F32) return ggml_add(context, x, y);
    tensor *sum = ggml_add(context, ggml_cast(context, x, GGML_TYPE_F32), ggml_cast(context, y, GGML_TYPE_F32));
    return ggml_cast(context, sum, GGML_TYPE_I32);  // ggml adds only floats, which hold ids up to 2^24 exactly.
}

static tensor *sorted(tensor *x) {
    int64_t lists = ggml_nrows(x);
    tensor *order = ggml_argsort(context, ggml_reshape_2d(context, x, x->ne[0], lists), GGML_SORT_ORDER_ASC);
    return ggml_get_rows(context, ggml_reshape_3d(context, x, 1, x->ne[0], lists), order);
}

static tensor *unary(const char *op, tensor *x) {
    if (!strcmp(op, "reshape")) return x;
    if (!strcmp(op, "sum")) return ggml_sum_rows(context, transposed(x, 1, 0, 2));
    if (!strcmp(op, "exp")) return ggml_exp(context, x);
    if (!strcmp(op, "sqrt")) return ggml_sqrt(context, x);
    if (!strcmp(op, "tanh")) return ggml_tanh(context, x);
    if (!strcmp(op, "relu")) return ggml_relu(context, x);
    if (!strcmp(op, "sigmoid")) return ggml_sigmoid(context, x);
    if (!strcmp(op, "silu")) return ggml_silu(context, x);
    if (!strcmp(op, "softmax")) return ggml_soft_max(context, x);
    if (!strcmp(op, "sort")) return sorted(x);
    fail("unknown op", op);
    return NULL;
}

static tensor *binary(const char *op, tensor *x, tensor *y) {
    if (!strcmp(op, "lookup")) return ggml_get_rows(context, y, ggml_reshape_1d(context, x, ggml_nelements(x)));
    if (!strcmp(op, "concat")) return ggml_concat(context, x, y, 0);
    if (!strcmp(op, "add")) return added(repeated_for(x, y), y);
    if (!strcmp(op, "subtract")) return ggml_sub(context, repeated_for(x, y), y);
    if (!strcmp(op, "multiply")) return ggml_mul(context, repeated_for(x, y), y);
    if (!strcmp(op, "divide")) return ggml_div(context, repeated_for(x, y), y);
    if (!strcmp(op, "linear")) return ggml_mul_mat(context, y, x);
    if (!strcmp(op, "parallel_linear")) return transposed(ggml_mul_mat(context, y, transposed(x, 0, 2, 1)), 0, 2, 1);
    if (!strcmp(op, "clip")) {
        const float *bounds = ggml_get_data_f32(y);
        return ggml_clamp(context, ggml_dup(context, x), bounds[0], bounds[1]);  // It works in place.
    }
    fail("unknown op", op);
    return NULL;
}

// ggml lists a tensor's axes in reverse, so the rows come last.
static tensor *add_step(const char *step) {
    const char *op = gguf_get_val_str(file, step_key(step, "op"));
    size_t operands = gguf_get_arr_n(file, step_key(step, "operands"));
    tensor *result = operands == 1 ? unary(op, operand(step, 0)) : operand(step, 0);
    for (size_t place = 1; place < operands; place++) result = binary(op, result, operand(step, place));

    int64_t shape_key = step_key(step, "shape");
    const int32_t *shape = gguf_get_arr_data(file, shape_key);
    if (gguf_get_arr_n(file, shape_key) == 1) {
        result = ggml_reshape_2d(context, result, shape[0], BATCH_ROWS);
    } else {
        result = ggml_reshape_3d(context, result, shape[1], shape[0], BATCH_ROWS);
    }
    return ggml_set_name(result, step);
}

static void add_inputs(void) {
    const int32_t *widths = gguf_get_arr_data(file, key("shardline.input.widths"));
    inputs = calloc(input_count, sizeof *inputs);
    for (int64_t index = 0; index < input_count; index++) {
        bool holds_ids = !strcmp(gguf_get_arr_str(file, key("shardline.input.types"), index), "int32");
        enum ggml_type type = holds_ids ? GGML_TYPE_I32 : GGML_TYPE_F32;
        inputs[index] = ggml_new_tensor_2d(context, type, widths[index], BATCH_ROWS);
    }
}

// Returns false at the end of the input.
static bool read_row(int row) {
    for (int64_t index = 0; index < input_count; index++) {
        tensor *input = inputs[index];
        for (int64_t place = 0; place < input->ne[0]; place++) {
            double value;
            int found = scanf("%lf", &value);
            if (found == EOF && index == 0 && place == 0) return false;
            if (found != 1) fail("expected a number for", gguf_get_arr_str(file, key("shardline.input.names"), index));
            int64_t cell = row * input->ne[0] + place;
            if (input->type == GGML_TYPE_I32) {
                ((int32_t *)input->data)[cell] = (int32_t)value;
            } else {
                ((float *)input->data)[cell] = (float)value;
            }
        }
    }
    return true;
}

static void print_rows(const tensor *scores, int rows) {
    int64_t width = scores->ne[0];
    for (int64_t cell = 0; cell < rows * width; cell++) {
        printf("%.9g%c", ggml_get_data_f32(scores)[cell], (cell + 1) % width ? ' ' : '\n');
    }
}

int main(int argc, char **argv) {
    if (argc != 2) fail("usage", "predict MODEL.gguf < ROWS");
    file = gguf_init_from_file(argv[1], (struct gguf_init_params){.ctx = &weights});
    if (!file) fail("cannot read", argv[1]);
    if (gguf_get_val_u32(file, key("shardline.format_version")) != FORMAT_VERSION) fail("unknown version", argv[1]);

    int64_t step_names = key("shardline.step.names");
    size_t steps = gguf_get_arr_n(file, step_names);
    input_count = gguf_get_arr_n(file, key("shardline.input.names"));
    size_t most_tensors = TENSORS_PER_STEP * (steps + input_count);
    size_t bytes = most_tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(most_tensors, false);
    context = ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});

    add_inputs();
    tensor *scores = NULL;
    for (size_t step = 0; step < steps; step++) scores = add_step(gguf_get_arr_str(file, step_names, step));
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, most_tensors, false);
    ggml_build_forward_expand(graph, scores);

    ggml_backend_t backend = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(backend, 1);
    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(context, backend), 0);
    int rows;
    do {
        rows = 0;
        while (rows < BATCH_ROWS && read_row(rows)) rows++;
        if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) fail("cannot compute", argv[1]);
        print_rows(scores, rows);
    } while (rows == BATCH_ROWS);
    return 0;
}
