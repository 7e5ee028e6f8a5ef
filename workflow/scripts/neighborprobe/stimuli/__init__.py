"""From a task's config and the user's files to its sentence table. `sources.py` is the way in.

A generated task goes through `lexicon`, `word_choice` and `templates`.
A dataset goes through `readers`, `columns` (with `positions`), `validation` and `splits`, led by `datasets`.
A treebank goes through `conllu`, `treebanks` and `splits`.
"""
