#include "harness/worker/wire.h"

#include "ops/graph.h"
#include "ops/table.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

/* A request goes in packets of this size, which any socket's buffer holds. The first starts with its size. */
enum { PACKET = 32 << 10 };

/* One description serves both directions: it writes to `text`, or else reads at `at`. */
typedef struct wire {
    oj_text *text;
    const char *at;
    oj_arena *arena;
} wire;

static void pass_bytes(wire *w, void *data, size_t bytes) {
    if (w->text) {
        oj_text_add_bytes(w->text, data, bytes);
        return;
    }
    memcpy(data, w->at, bytes);
    w->at += bytes;
}

#define PASS(w, value) pass_bytes(w, &(value), sizeof(value))

/* Returns the list, which a reader has just made. */
static void *pass_list(wire *w, const void *items, int count, size_t size) {
    void *list = w->text ? (void *)items : oj_alloc_uninitialized(w->arena, size * (size_t)count);
    if (count) pass_bytes(w, list, size * (size_t)count);
    return list;
}

static const char *pass_text(wire *w, const char *text) {
    if (w->text) {
        oj_text_add_bytes(w->text, text, strlen(text) + 1);
        return text;
    }
    text = w->at;
    w->at += strlen(text) + 1;
    return text;
}

static const oj_arg_def *pass_args(wire *w, const oj_arg_def *args, int count) {
    if (args) {
        for (int i = 0; i < count; i++) pass_text(w, args[i].name);
        return args;
    }
    oj_arg_def *read = OJ_NEW(w->arena, oj_arg_def, count + 1);
    for (int i = 0; i < count; i++) read[i].name = pass_text(w, "");
    return read;
}

static const oj_op *pass_signature(wire *w, const oj_op *given) {
    oj_op op = given ? *given : (oj_op){""};
    bool has_updates = op.updates;
    op.name = pass_text(w, op.name);
    PASS(w, op.input_count);
    PASS(w, op.output_count);
    PASS(w, op.attr_count);
    PASS(w, has_updates);
    op.inputs = pass_args(w, op.inputs, op.input_count);
    op.outputs = pass_args(w, op.outputs, op.output_count);
    if (has_updates) op.updates = pass_list(w, op.updates, op.output_count, sizeof *op.updates);
    oj_attr_def *attrs = given ? NULL : OJ_NEW(w->arena, oj_attr_def, op.attr_count + 1);
    for (int i = 0; i < op.attr_count; i++) {
        const char *name = pass_text(w, given ? op.attrs[i].name : "");
        if (attrs) attrs[i].name = name;
    }
    if (given) return given;
    op.attrs = attrs;
    op.defaults = OJ_NEW(w->arena, oj_attr, op.attr_count);
    return oj_duplicate(w->arena, &op, sizeof op);
}

static void pass_attr(wire *w, const char *name, oj_attr *attr) {
    oj_attr own = *attr;
    PASS(w, own);
    own.name = name;
    own.text = own.kind == OJ_ATTR_ENUM && own.is_set ? pass_text(w, attr->text) : NULL;
    if (!w->text) *attr = own;
}

static oj_problem pass_problem(wire *w, oj_problem p, bool is_defined) {
    if (is_defined)
        p.op = pass_signature(w, p.op);
    else if (w->text)
        pass_text(w, p.op->name);
    else
        p.op = oj_op_find(pass_text(w, ""));
    PASS(w, p.dtype);
    if (!w->text) p = oj_problem_new(w->arena, p.op, p.dtype);
    for (int i = 0; i < p.op->attr_count; i++) pass_attr(w, p.op->attrs[i].name, &p.attrs[i]);
    pass_bytes(w, p.in, sizeof *p.in * (size_t)p.op->input_count);
    pass_bytes(w, p.out, sizeof *p.out * (size_t)p.op->output_count);
    return p;
}

static const oj_graph *pass_graph(wire *w, const oj_graph *given) {
    oj_graph graph = given ? *given : (oj_graph){0};
    PASS(w, graph);
    graph.results = pass_list(w, graph.results, graph.result_count, sizeof *graph.results);
    oj_step *read = given ? NULL : OJ_NEW(w->arena, oj_step, graph.step_count);
    for (int s = 0; s < graph.step_count; s++) {
        oj_step step = given ? given->steps[s] : (oj_step){.name = ""};
        step.name = pass_text(w, step.name);
        step.problem = pass_problem(w, step.problem, false);
        step.in = pass_list(w, step.in, step.problem.op->input_count, sizeof *step.in);
        step.out = pass_list(w, step.out, step.problem.op->output_count, sizeof *step.out);
        if (read) read[s] = step;
    }
    graph.steps = read;
    return given ? given : oj_duplicate(w->arena, &graph, sizeof graph);
}

static void pass_request(wire *w, oj_request *request) {
    oj_problem p = w->text ? *request->problem : (oj_problem){0};
    oj_placed *placed = request->placed;
    request->problem = NULL; /* so that equal requests are equal bytes */
    request->placed = NULL;
    PASS(w, *request);
    p = pass_problem(w, p, request->is_defined);
    if (request->with_graph) p.graph = pass_graph(w, p.graph);
    request->placed = pass_list(w, placed, oj_slot_count(p.op), sizeof *request->placed);
    request->slots = pass_list(w, request->slots, request->slot_count, sizeof *request->slots);
    if (!w->text) request->problem = oj_duplicate(w->arena, &p, sizeof p);
}

void oj_write_request(oj_text *message, const oj_request *request) {
    wire w = {message};
    oj_request copy = *request;
    size_t size = message->length = 0;
    PASS(&w, size);
    pass_request(&w, &copy);
    memcpy(message->data, &message->length, sizeof size);
}

void oj_send_request(int socket, const oj_text *message) {
    for (size_t done = 0; done < message->length;) {
        ssize_t sent = send(socket, message->data + done,
                            (size_t)oj_min(PACKET, (int64_t)(message->length - done)), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) break;
        done += (size_t)oj_max(sent, 0);
    }
}

static size_t receive_packet(int socket, char *to, size_t room) {
    ssize_t got;
    do got = recv(socket, to, room, 0);
    while (got < 0 && errno == EINTR);
    return (size_t)oj_max(got, 0);
}

bool oj_receive_request(int socket, oj_arena *arena, oj_request *request) {
    char first[PACKET];
    size_t got = receive_packet(socket, first, sizeof first), size;
    if (got < sizeof size) return false;
    memcpy(&size, first, sizeof size);
    char *bytes = memcpy(oj_alloc_uninitialized(arena, size), first, got);
    for (size_t more; got < size; got += more)
        if (!(more = receive_packet(socket, bytes + got, size - got))) return false;
    pass_request(&(wire){.at = bytes + sizeof size, .arena = arena}, request);
    return true;
}
