reports = declare_dependency(
  link_with: static_library('oj_reports',
    'escape.c',
    'result.c',
    dependencies: [base, cjson]),
  dependencies: [base, cjson])
