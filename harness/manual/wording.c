#include "harness/manual/manual.h"

static void add_trait(oj_text *text, bool applies, const char *trait) {
    if (applies) oj_text_add(text, "%s%s", text->length ? ", " : "", trait);
}

const char *oj_arg_traits(oj_arena *arena, const oj_arg_def *def, bool is_input) {
    oj_text text = {0};
    add_trait(&text, def->flags & OJ_OPTIONAL, "optional");
    add_trait(&text, def->flags & OJ_INDEX, is_input ? "i64 or i32" : "i64");
    add_trait(&text, def->flags & OJ_OWN_DTYPE,
              oj_format(arena, "%s by default", oj_dtype_names[def->dtype]));
    add_trait(&text, def->flags & OJ_WIDE, "f32 by default in a half-precision call");
    add_trait(&text, def->flags & OJ_PARAMETER, "may be f32 in a half-precision call");
    add_trait(&text, is_input && (def->flags & (OJ_NO_GRAD | OJ_INDEX)), "no gradient");
    add_trait(&text, def->flags & OJ_KEPT, "kept for backward");
    add_trait(&text, !def->fill && !oj_is_packed(def->dtype) && (def->low != 0 || def->high != 0),
              oj_format(arena, "filled from %g to %g", def->low, def->high));
    return oj_text_finish(&text, arena);
}

const char *oj_attr_values(oj_arena *arena, const oj_attr_def *def) {
    static const char *const kinds[] = {
        [OJ_ATTR_BOOL] = "true or false",
        [OJ_ATTR_INT] = "an integer",
        [OJ_ATTR_FLOAT] = "a number",
        [OJ_ATTR_INTS] = "an integer or a list",
        [OJ_ATTR_FLOATS] = "a number or a list",
    };
    if (def->kind != OJ_ATTR_ENUM) return kinds[def->kind];
    oj_text text = {0};
    for (const char *const *choice = def->choices; *choice; choice++)
        oj_text_add(&text, "%s%s", choice == def->choices ? "" : choice[1] ? ", " : " or ", *choice);
    return oj_text_finish(&text, arena);
}

const char *oj_attr_default(const oj_attr_def *def) {
    return def->fallback ? def->fallback : def->flags & OJ_REQUIRED ? "required" : "unset";
}
