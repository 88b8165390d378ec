"""EvtGen files for the tests of the parser and the simulator."""

MASTER = """
Alias B+sig B+
Alias B-sig B-
ChargeConj B+sig B-sig
Decay B+
1.0 K+ pi+ pi- PHSP;
Enddecay
CDecay B-
End
"""


def write_dec_files(directory, *texts):
    """Write the texts to 0.dec, 1.dec and so on, and return the paths."""
    paths = [directory / f"{index}.dec" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths
