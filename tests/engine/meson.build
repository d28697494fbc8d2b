executable('agree', 'agree.c', dependencies: harness)
