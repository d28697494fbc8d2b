/* Text for standard output, shared by the parts of the console. */
#ifndef OJ_REPORTS_TERMINAL_H
#define OJ_REPORTS_TERMINAL_H

#include "reports/console.h"

/* SGR parameters. */
#define OJ_PLAIN ""
#define OJ_BOLD "1"
#define OJ_DIM "2"
#define OJ_RED "1;31"
#define OJ_GREEN "32"
#define OJ_YELLOW "33"

/* Prints within one line, whatever bytes the arguments hold. A newline that ends `format` is kept. */
OJ_PRINTF(3, 4) void oj_say(const oj_console *console, const char *style, const char *format, ...);

void oj_erase_progress(const oj_console *console);

/* Operators by backends. */
void oj_print_table(const oj_console *console, const oj_report *report);

/* Findings, disagreements between backends, weak checks, and known failures. */
void oj_print_findings(const oj_console *console, const oj_report *report);

#endif
