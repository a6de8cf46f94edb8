import pytest


@pytest.fixture
def save(tmp_path):
    def save(content, name="file.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


class Notes(list):
    """What a reader reported, with its choice of columns set apart."""

    choice = ""

    def append(self, note):
        if ": reading " in note or ": attributes: " in note:
            self.choice += note
        else:
            super().append(note)


@pytest.fixture
def notes():
    return Notes()
