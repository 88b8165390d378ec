import threading

import pytest

from abcnet_tf.core.data.dataset import map_with_prefetch
from abcnet_tf.core.errors import InputError


def test_one_block_is_prefetched_during_processing_and_none_while_the_caller_has_control():
    read = [threading.Event() for _ in range(5)]

    def generate_blocks():
        for number in range(4):
            read[number].set()
            yield number
        read[4].set()

    def process_block(number):
        assert read[number + 1].wait(60)
        return 10 * number

    actual = [
        (result, sum(event.is_set() for event in read))
        for result in map_with_prefetch(process_block, generate_blocks())
    ]
    assert actual == [(0, 2), (10, 3), (20, 4), (30, 5)]


@pytest.mark.parametrize(
    ("failing_block", "error", "expected"),
    [(None, InputError, [0, 1]), (1, KeyboardInterrupt, [0])],
    ids=["reading", "processing"],
)
def test_first_error_is_raised_in_order_and_leaves_no_thread(failing_block, error, expected):
    threads = set()
    actual = []

    def generate_blocks():
        yield from range(2)
        threads.add(threading.current_thread())
        raise InputError("damaged")

    def process_block(number):
        if number == failing_block:
            raise KeyboardInterrupt
        return number

    with pytest.raises(error):
        actual.extend(map_with_prefetch(process_block, generate_blocks()))
    assert actual == expected
    assert [thread.is_alive() for thread in threads] == [False]
