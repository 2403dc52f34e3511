from lct_mm.inference.threads import map_ahead


def test_nothing_is_taken_in_advance_of_a_large_item():
    taken = []
    items = (taken.append(each) or each for each in range(8))
    results = map_ahead(abs, items, ahead=2, is_large=lambda item: item >= 5)
    assert [(each, len(taken)) for each in results] == [
        *((0, 3), (1, 4), (2, 5), (3, 6)),
        *((4, 6), (5, 6), (6, 7), (7, 8)),
    ]
