from collections import Counter

from tests.support.outside import REPOSITORY


def test_no_folder_holds_more_than_18_modules():
    tops = (REPOSITORY / name for name in ("functions", "infra", "tests"))
    sizes = Counter(path.parent for top in tops for path in top.rglob("*.py"))
    assert len(sizes) > 50
    assert {folder: size for folder, size in sizes.items() if size > 18} == {}
