import boxcull as bc
from tests.engine import disturbances, isolated
from tests.engine.isolated import LEVELS


def test_every_instruction_set_gives_the_same_bits():
    outputs = [isolated.output_of(disturbances.print_digests, BOXCULL_CPU=level).splitlines() for level in LEVELS]
    assert [lines[0] for lines in outputs] == LEVELS
    assert bc.instruction_set() in LEVELS
    for lines in outputs[1:]:
        assert lines[1:] == outputs[0][1:]


def test_the_variable_never_raises_the_level():
    ended = isolated.python("-c", "import boxcull; print(boxcull.instruction_set())", BOXCULL_CPU=" AVX512")
    assert ended.stdout.split() == LEVELS[-1:]


def test_an_unknown_level_is_named():
    ended = isolated.python("-c", "import boxcull; boxcull.nms([], [])", BOXCULL_CPU="sse9")
    assert "InputError: BOXCULL_CPU must be one of baseline, avx2, avx512, got 'sse9'" in ended.stderr
