"""Small treebanks, written from a shorthand."""

from neighborprobe.config.treebanks import Treebank

NOUNS = ["tailor", "baker", "judge", "pilot", "nurse", "owl", "horse", "pony", "clerk", "poet"]
SUBJECTS = {
    "words": {"subject": {"upos": "NOUN", "deprel": "nsubj", "head": "verb"}, "verb": {"upos": "VERB"}},
    "target": "subject",
    "label": "Number",
}


def sentence(text, *words):
    """A word is "form lemma upos feats head deprel", and a multiword token "1-2 form"."""
    lines, number = [f"# text = {text}"] if text else [], 0
    for word in words:
        if len(cells := word.split()) == 2:
            lines.append("\t".join([*cells, *"_" * 8]))
        else:
            form, lemma, upos, feats, head, deprel, *misc = cells
            number += 1
            cells = [str(number), form.replace("~", " "), lemma, upos, "_", feats, head, deprel, "_", *(misc or "_")]
            lines.append("\t".join(cells))
    return "\n".join(lines) + "\n\n"


def clause(noun, plural, verb="slept", other=None):
    """ "The owls slept." or, with a second subject, "The owls slept, poets slept."."""
    form, number = (noun + "s", "Plur") if plural else (noun, "Sing")
    words = ["The the DET _ 2 det", f"{form} {noun} NOUN Number={number} 3 nsubj", f"{verb} {verb} VERB _ 0 root"]
    if other:
        words += [", , PUNCT _ 6 punct", f"{other}s {other} NOUN Number=Plur 6 nsubj", f"{verb} {verb} VERB _ 3 conj"]
    return sentence(f"The {form} {verb}{f', {other}s {verb}' if other else ''}.", *words, ". . PUNCT _ 3 punct")


def both_numbers(nouns=NOUNS):
    return "".join(clause(noun, plural) for noun in nouns for plural in (False, True))


def treebank(folder, settings=(), **contents):
    for name, content in contents.items():
        (folder / f"{name}.conllu").write_text(content, encoding="utf-8")
    paths = {name: str(folder / f"{name}.conllu") for name in contents}
    return Treebank.model_validate(SUBJECTS | paths | dict(settings))
