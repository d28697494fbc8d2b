/* Checks a backend's table, opens its device, starts it, and describes it to the supervisor. */
#include "harness/worker/server.h"

#include "harness/worker/float_mode.h"
#include "ops/table.h"

/* Names go into check ids, globs and space-separated lists. */
static bool check_name(const char *what, const char *name, oj_error *error) {
    bool plain = name && *name && strlen(name) < OJ_NAME_CAPACITY;
    for (const char *c = name; plain && *c; c++) plain = (unsigned char)*c > ' ' && !strchr("/@*,\x7f", *c);
    return plain || oj_fail(error, "%s is \"%s\", expected 1 to %d bytes without spaces or any of / @ * ,",
                            what, name ? name : "", OJ_NAME_CAPACITY - 1);
}

static bool adopt_table(oj_backend *backend, const oj_backend *table, oj_error *error) {
    if (table->abi_version != OJ_ABI_VERSION)
        return oj_fail(error, "the backend has ABI version %u, and this opjudge takes version %d",
                       table->abi_version, OJ_ABI_VERSION);
    if (table->size < offsetof(oj_backend, backward))
        return oj_fail(error, "the table's size is %zu, expected sizeof(oj_backend)", table->size);
    memcpy(backend, table, table->size < sizeof *backend ? table->size : sizeof *backend);
    if (!backend->device) backend->device = kDLCPU;
    if (!backend->forward) return oj_fail(error, "the table has no `forward`");
    return check_name("the backend's name", backend->name, error);
}

static bool open_device(oj_server *server, const oj_greeting *greeting, oj_reply *reply, oj_error *error) {
    const oj_device *device = server->backend.hooks;
    if (!device && server->backend.device == kDLCPU) return true;
    if (!device)
        device = oj_device_hooks(greeting->modules, server->backend.device, &server->fences.lend, error);
    if (!device) return false;
    oj_device *own = &server->device;
    memcpy(own, device, device->size < sizeof *own ? device->size : sizeof *own);
    if (!own->count || !own->open || !own->map || !own->unmap || !own->upload || !own->download ||
        !own->check)
        return oj_fail(error, "the device's table needs its size, and every hook from `count` to `check`");
    device = own;
    reply->profile.has_streams = own->upload_late && own->release_late;
    reply->profile.on_cuda = server->backend.device == kDLCUDA;
    reply->profile.lends = server->fences.lend;
    reply->profile.device_count = oj_device_count(device, error);
    if (reply->profile.device_count <= 0) return false;
    if (device->open(greeting->ordinal, &(oj_note){sizeof(oj_note), reply->text, OJ_MESSAGE_CAPACITY}) !=
        OJ_OK)
        return oj_fail(error, "%s", reply->text);
    server->ordinal = greeting->ordinal;
    server->fences.device = device;
    return true;
}

bool oj_server_lists_family(const oj_server *server, const char *op) {
    for (const char *const *listed = server->backend.ops; listed && *listed; listed++) {
        size_t length = strcspn(*listed, "*");
        if (length && (*listed)[length] && strncmp(*listed, op, length) == 0) return true;
    }
    return false;
}

bool oj_server_lists(const oj_server *server, const char *op) {
    const char *const *listed = server->backend.ops;
    while (listed && *listed && strcmp(*listed, op) != 0) listed++;
    return !listed || *listed || oj_server_lists_family(server, op);
}

static bool list_op(const oj_server *server, const char *op, oj_text *text, oj_error *error) {
    if (!*op || strpbrk(op, " \n"))
        return oj_fail(error, "the backend lists \"%s\", which is no operator; see `opjudge list ops`", op);
    oj_text_add(text, "%s ", op);
    const char *const *names = server->backend.variants ? server->backend.variants(op) : NULL;
    for (int i = 0; names && names[i]; i++) {
        bool is_special = strcmp(names[i], i == 0 ? "" : OJ_ON_REQUEST) == 0;
        if (!is_special && !check_name("a variant's name", names[i], error)) return false;
        oj_text_add(text, "%s ", names[i]);
    }
    oj_text_add(text, "\n");
    return true;
}

static bool list_variants(const oj_server *server, oj_text *text, oj_error *error) {
    const oj_backend *backend = &server->backend;
    const oj_op_table *primitives = oj_primitives();
    bool ok = true;
    for (const char *const *op = backend->ops; op && *op && ok; op++) ok = list_op(server, *op, text, error);
    for (int i = 0; !backend->ops && i < primitives->count && ok; i++)
        ok = list_op(server, primitives->ops[i]->name, text, error);
    bool takes_any = !backend->ops || oj_takes_steps(backend->flags);
    return ok && (!takes_any || list_op(server, OJ_ANY_DEFINITION, text, error));
}

static void note_float_mode(char *versions) {
    oj_short_text mode = oj_float_mode();
    size_t used = strlen(versions);
    if (strcmp(mode.text, OJ_DEFAULT_FLOAT_MODE) != 0)
        snprintf(versions + used, OJ_MESSAGE_CAPACITY, "%sfloating_point_mode=%s\n",
                 used && versions[used - 1] != '\n' ? "\n" : "", mode.text);
}

static bool describe(const oj_server *server, oj_reply *reply, oj_error *error) {
    const oj_backend *backend = &server->backend;
    oj_profile *profile = &reply->profile;
    snprintf(profile->name, sizeof profile->name, "%s", backend->name);
    snprintf(profile->fallback, sizeof profile->fallback, "%s", backend->fallback ? backend->fallback : "");
    profile->flags = backend->flags;
    profile->arithmetic = backend->arithmetic;
    note_float_mode(reply->text);

    oj_text text = {0};
    oj_arena arena = {0};
    bool ok = list_variants(server, &text, error);
    const char *variants = oj_text_finish(&text, &arena);
    size_t used = strlen(reply->text) + 1, more = strlen(variants) + 1;
    if (ok && used + more > sizeof reply->text) ok = oj_fail(error, "the backend has too many variants");
    if (ok) memcpy(reply->text + used, variants, more);
    reply->text_bytes = ok ? used + more : 0;
    oj_arena_free(&arena);
    return ok;
}

void oj_server_start(oj_server *server, const oj_module *module, const oj_greeting *greeting, int memory_fd,
                     oj_reply *reply) {
    *server = (oj_server){.launch_error = module->launch_error, .fences = {memory_fd, .lend = module->lend}};
    oj_reply_reset(reply, OJ_REPLY_READY);
    oj_error error;
    if (adopt_table(&server->backend, module->table, &error) &&
        open_device(server, greeting, reply, &error)) {
        size_t used = strlen(reply->text);
        if (used && reply->text[used - 1] != '\n') reply->text[used++] = '\n';
        oj_note note = {sizeof note, reply->text + used, OJ_MESSAGE_CAPACITY};
        note.text[0] = '\0';
        if (server->backend.start && server->backend.start(&note) != OJ_OK) {
            memmove(reply->text, note.text, strlen(note.text) + 1);
            reply->kind = OJ_REPLY_REFUSED;
            return;
        }
        if (describe(server, reply, &error)) return;
    }
    reply->kind = OJ_REPLY_REFUSED;
    reply->text_bytes = 0;
    snprintf(reply->text, sizeof reply->text, "%s", error.text);
}
