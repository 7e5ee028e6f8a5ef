"""From a task's config and the user's files to its sentence table. `sources.py` is the way in.

A generated task goes through `lexicon`, `word_choice` and `templates`.
A dataset goes through `readers`, `columns` (with `positions`), `validation` and `splits`, led by `datasets`.
It hands minimal pairs of whole sentences to `minimal_pairs`, and test suites to `syntaxgym` (with `formulas`).
A treebank goes through `conllu`, `treebanks` (with `foils`) and `treebank_splits`.
All three deal their families of words to folds with `folds`.
"""
