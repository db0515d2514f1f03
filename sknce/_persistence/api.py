"""The functions ``save`` and ``load``."""

from sklearn.base import BaseEstimator

from sknce._persistence.archive import open_archive, write_archive
from sknce._persistence.values import Decoder, Encoder
from sknce._utils.fields import Damaged
from sknce._utils.files import PathLike, check_path
from sknce._utils.limits import ARCHIVE_SIZE
from sknce._utils.release import __version__
from sknce._utils.stored import FORMAT_VERSION, check_version


def save(estimator: BaseEstimator, path: PathLike) -> None:
    """Save an estimator, or one of its parts, in a file that holds no code.

    The file is a ZIP archive of JSON and ``.npy`` arrays, which later versions of
    sknce will keep opening. It replaces any old file whole, or not at all.

    Parameters
    ----------
    estimator : object
        An estimator, noise or energy of sknce, fitted or not.
    path : str or path-like
        The file to write. The usual suffix is ``.sknce``.

    Raises
    ------
    TypeError
        If a part cannot be stored without code, such as a function or an object of
        another library. Use ``joblib.dump`` for those, and for a ``Pipeline``.

    See Also
    --------
    load : Read the file back.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import sknce
    >>> documents = ["the cat sat", "the dog sat"]
    >>> model = sknce.NCELanguageModel(8, max_iter=2, random_state=0).fit(documents)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.sknce")
    ...     sknce.save(model, path)
    ...     loaded = sknce.load(path)
    >>> loaded.score(documents) == model.score(documents)
    True
    """
    path = check_path(path)
    encoder = Encoder()
    encoder.add_root(estimator)
    document = {
        "format": "sknce",
        "format_version": FORMAT_VERSION,
        "written_by": f"sknce {__version__}",
        "objects": encoder.objects,
    }
    write_archive(path, document, encoder.arrays)


def load(path: PathLike, *, max_archive_size: int | None = None) -> BaseEstimator:
    """Load what `save` wrote.

    No code from the file is run, only classes of sknce are built, and their arrays
    are checked against each other.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    max_archive_size : int, default=None
        The most bytes that the archive may unpack to. None is 16 GiB, or the
        environment variable ``SKNCE_MAX_ARCHIVE_SIZE``.

    Returns
    -------
    estimator : object
        The estimator or part. It scores as the saved one did, and ``partial_fit``
        continues from it.

    Raises
    ------
    ValueError
        If the file is damaged, is too large, or has a newer format.

    See Also
    --------
    save : Write such a file; has an example.
    """
    path = check_path(path)
    max_size = ARCHIVE_SIZE.get(max_archive_size)
    try:
        with open_archive(path, max_size) as archive:
            document = archive.read_document()
            decoder = Decoder(archive.read_array, _format_version(document, path))
            return decoder.build(document.get("objects"))
    except Damaged as error:
        raise ValueError(
            f"{path!r} is damaged, or was not written by sknce.save: {error}. Copy or "
            "save it again."
        ) from None


def _format_version(document: object, path: str) -> int:
    if not isinstance(document, dict):
        raise Damaged("its JSON is not an object")
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise Damaged("it has no format version")
    check_version(version, repr(path))
    if document.get("format") != "sknce":
        raise Damaged("its JSON does not name the format")
    return version
