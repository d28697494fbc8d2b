/* Checks a kernel inside its own program: cc library.c $(pkg-config --cflags --libs libopjudge) */
#include <opjudge/check.h>

static oj_status relu(const oj_call *call) {
    const DLTensor *x = call->inputs[0], *y = call->outputs[0];
    for (int64_t i = 0; i < oj_tensor_count(x); i++) {
        float value = ((const float *)x->data)[oj_tensor_offset(x, i)];
        ((float *)y->data)[oj_tensor_offset(y, i)] = value < 0 ? 0 : value;
    }
    return OJ_OK;
}

int main(void) {
    char reason[1024];
    oj_note error = {sizeof error, reason, sizeof reason};
    oj_backend table = {sizeof table, OJ_ABI_VERSION, "mine", .forward = relu};
    oj_context_options options = {sizeof options, .table = &table};
    oj_context *context = oj_context_open(&options, &error);

    float values[] = {1, -2, 3, -4, 5, 6};
    DLTensor x = {values, {kDLCPU}, 2, {kDLFloat, 32, 1}, (int64_t[]){2, 3}};
    oj_question question = {
        sizeof question,
        "{\"name\": \"first\", \"op\": \"relu\", \"grads\": [], \"inputs\": {\"x\": {\"given\": 0}}}",
        (const DLTensor *[]){&x}, 1};
    oj_conclusion *conclusion = context ? oj_context_check(context, &question, &error) : NULL;
    const char *text = conclusion ? oj_conclusion_show(conclusion, "text", &error) : NULL;
    fputs(text ? text : reason, text ? stdout : stderr);
    int status = !text ? 2 : strcmp(conclusion->verdict, "pass") != 0;
    oj_conclusion_free(conclusion);
    oj_context_close(context);
    return status;
}
