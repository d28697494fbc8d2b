"""`opjudge watch`, `opjudge.watch()` and `opjudge capture`: one recorder of PyTorch's calls."""
