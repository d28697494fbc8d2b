sed = find_program('sed', native: true)
page = []
foreach part : ['page.html', 'page.css', 'page.js']
  page += custom_target(input: 'page' / part, output: part + '.h', capture: true,
    command: [sed, '-f', files('page/embed.sed'), '@INPUT@'])
endforeach

reports = declare_dependency(
  link_with: static_library('oj_reports',
    'console.c',
    'console_bench.c',
    'console_findings.c',
    'console_fuzz.c',
    'console_table.c',
    'coverage.c',
    'escape.c',
    'fields.c',
    'globs.c',
    'groups.c',
    'html.c',
    'json_reader.c',
    'json_writer.c',
    'junit.c',
    'known.c',
    'known_file.c',
    'known_writer.c',
    'merge.c',
    'output.c',
    'pairs.c',
    'report.c',
    'result.c',
    'wording.c',
    page,
    dependencies: [json, judge]),
  dependencies: [json, judge])
