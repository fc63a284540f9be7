import pytest

from gpuqueue.core.atomic_file import write_whole_text


def test_a_write_that_fails_leaves_the_earlier_text_and_a_link_stays_a_link(tmp_path):
    path, link = tmp_path / "report.html", tmp_path / "link"
    write_whole_text(path, "earlier")
    with pytest.raises(UnicodeEncodeError):
        write_whole_text(path, "\udc80")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    link.symlink_to(path)
    write_whole_text(link, "later")
    assert link.is_symlink() and path.read_text() == "later"
