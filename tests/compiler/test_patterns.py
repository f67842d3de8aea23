"""The passes read LLVM's text with regular expressions, which a new LLVM could quietly stop matching."""

from tests.support import children


def unmatched(work=""):
    script = f"""
    from tests.compiler import patterns
    patterns.record()
    {work}
    print(*patterns.unmatched())
    """
    return children.run(script, prelude="", JITSYCL_CACHE_DIR="off").stdout.split()


def test_every_regular_expression_in_the_compiler_matches_something():
    """After adding one, give `patterns.compile_them` a kernel that needs it."""
    assert unmatched("patterns.compile_them()") == []


def test_one_that_matches_nothing_is_found():
    assert any("ptx/backend.py" in place for place in unmatched())
