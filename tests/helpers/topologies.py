"""Topologies for `simulate_phasespace`, with the masses that the shipped model was trained on."""


def make_decay(mass, *children):
    return {"mass": mass, "children": [child if isinstance(child, dict) else {"mass": child} for child in children]}


_THREE_BODY = make_decay(10, 1, 2, 1)
_FOUR_BODY = make_decay(10, 1, 1, 1, 1)
HEAVY = make_decay(50, make_decay(25, _FOUR_BODY, _THREE_BODY, 1), make_decay(20, _FOUR_BODY, 2, 1), 1)
THIRTY_LEAVES = make_decay(100, HEAVY, make_decay(25, _THREE_BODY, _FOUR_BODY, 2), make_decay(20, _FOUR_BODY, 1, 1), 2)
