"""Turn the addresses, hub names and paths of the config into checked local files, and say exactly which they are."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, get_cached_repo_tree, get_session, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    HFValidationError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import http_backoff
from tqdm import tqdm

from neighborprobe.encoders.model_files import copy_folder, folder_files, model_files
from neighborprobe.errors import InputError
from neighborprobe.storage.files import cache_folder, file_digest, fingerprint, read_json

TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model")
# "Too many requests" and "service unavailable": a server that answers so may say how long to wait, in Retry-After.
BUSY = (429, 503)


class FetchedWeights(NamedTuple):
    """An encoder's weights on this machine."""

    files: list[Path]
    paths: dict[str, str]  # the local path for each key of the definition that names a file or a model
    model: str  # the name that results give it
    revision: str  # the hub's commit, or the files' checksums


def fetch_weights(
    name: str,
    definition: dict[str, Any],
    selected: Mapping[str, dict[str, Any]] | None = None,
    cache: Path | None = None,
) -> FetchedWeights:
    """Fetch all that an entry of `encoder_definitions` names. `cache` stands in for the hub's own.

    If that fails, the definitions of all `selected` encoders are tried, so that the error can say which ones work.
    """
    try:
        return _fetch_definition(definition, cache)
    except InputError as error:
        raise InputError(_list_failures(name, error, selected or {})) from error


def _list_failures(name: str, own_error: InputError, selected: Mapping[str, dict[str, Any]]) -> str:
    """Return a message that is the same in every job that fails, and so is shown once."""
    failures = {}
    for other in dict.fromkeys([*selected, name]):
        if other == name:
            failures[other] = own_error
            continue
        try:
            _fetch_definition(selected[other], None)
        except InputError as error:
            failures[other] = error
    lines = [f"{other}: {error}" for other, error in failures.items()]
    if available := [other for other in selected if other not in failures]:
        lines.append(f"To run without {' and '.join(failures)}, add: --config 'encoders=[{','.join(available)}]'")
    return "\n".join(lines)


def _fetch_definition(definition: dict[str, Any], cache: Path | None) -> FetchedWeights:
    # The config takes longer to import than the job that sizes the weights takes to run.
    from neighborprobe.config.encoders import PINS

    files, paths, revisions, model = [], {}, [], definition["kind"]
    for key, pin_key in PINS.items():
        if key not in definition:
            continue
        model, pin = definition[key], definition.get(pin_key)
        if key == "model":
            path, revision = fetch_model(model, pin, cache)
            files += [path / name for name in folder_files(path)]
        else:
            path = fetch_file(model, pin, cache_folder() / "downloads")
            revision = pin.lower() if pin else file_digest(path)
            files.append(path)
        paths[key] = str(path)
        revisions.append(revision)
    return FetchedWeights(sorted(files), paths, model, "+".join(revisions))


def fetch_file(source: str, sha256: str | None, cache: Path) -> Path:
    """Return the local file for a URL or a path. A download is kept under `cache`."""
    address = urlsplit(source)
    if address.scheme not in ("http", "https"):
        path = Path(source).expanduser().absolute()
        if not path.is_file():
            raise InputError(f"There is no file {path}. Put it there, or correct its path in the config.")
        _verify_checksum(path, sha256)
        return path

    # The file keeps its name, which tells its format; the folder tells apart files of the same name.
    path = cache.absolute() / fingerprint(source)[:8] / (Path(unquote(address.path)).name or "download")
    if path.is_file():
        _verify_checksum(path, sha256)
        return path
    # Most jobs find their files at hand, and need not import these.
    import pooch

    try:
        known_hash = sha256 and f"sha256:{sha256}"
        pooch.retrieve(source, known_hash, fname=path.name, path=path.parent, downloader=_download)
    except (OSError, ValueError) as error:
        mismatch = "does not match the known hash" in str(error)
        cause = f"its SHA-256 is not the config's {sha256}" if mismatch else _cause(error)
        raise InputError(f"Cannot download {source}: {cause}.\nA local copy goes at {path}") from error
    return path


def _download(url: str, output_file: str, *_: object) -> None:
    """Download a file for pooch, whose own downloader cannot wait for a busy server. No other failure is retried."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(status=5, status_forcelist=BUSY, backoff_factor=1, raise_on_status=False, connect=0, read=0, other=0)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    with session, session.get(url, stream=True, timeout=(10, 60)) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0))
        with open(output_file, "wb") as file, tqdm(total=size, unit="B", unit_scale=True) as bar:
            for chunk in response.iter_content(1 << 20):
                bar.update(file.write(chunk))


def _verify_checksum(path: Path, sha256: str | None) -> None:
    if sha256 and (found := file_digest(path)) != sha256.lower():
        raise InputError(
            f"{path} has SHA-256 {found}, but the config expects {sha256}.\n"
            "Replace or delete the file, or correct the checksum."
        )


def fetch_model(model: str, revision: str | None, cache: Path | None = None) -> tuple[Path, str]:
    """Return the folder of a transformers model, and what identifies it: the hub's commit, or a local digest.

    A download goes to `cache`, by default the hub's own.
    """
    folder = Path(model).expanduser().absolute()
    if folder.is_dir():
        return folder, _folder_digest(folder)
    if model.startswith(("/", ".", "~")) or model.count("/") > 1:
        raise InputError(f"There is no model folder {folder}. Correct `model` in the config.")
    # Nothing proves that a copy made by hand is the revision asked for, so it goes by its own digest.
    if (copy := copy_folder(model, revision)).is_dir():
        return copy, _folder_digest(copy)
    try:
        cache = _choose_cache(model, revision, cache)
        snapshot, files = _list_on_hub(model, revision, cache)
        names = [file.path for file in files]
        snapshot_download(model, revision=snapshot.name, allow_patterns=names, cache_dir=cache)
        return snapshot, snapshot.name
    except InputError:
        raise
    except Exception as error:  # The hub's client lets through the errors of whichever HTTP library it has.
        if cached := _complete_snapshot(model, revision):
            return cached, cached.name
        raise InputError(
            f"Cannot download the model {model}: {_cause(error)}.\n"
            f"A local copy (config, tokenizer and weights) goes in the folder {copy}"
        ) from error


def hub_cache() -> Path:
    return Path(constants.HF_HUB_CACHE)


def missing_files(model: str, revision: str | None, cache: Path | None = None) -> dict[str, int]:
    """Return the size of each file that `fetch_model` would download. Revisions that share a file name it alike."""
    if copy_folder(model, revision).is_dir():
        return {}
    try:
        snapshot, files = _list_on_hub(model, revision, _choose_cache(model, revision, cache))
    except Exception:  # `fetch_model` will say why.
        return {}
    return {f"{model}/{file.blob_id}": file.size for file in files if not (snapshot / file.path).exists()}


def _choose_cache(model: str, revision: str | None, cache: Path | None) -> Path | None:
    """Return `cache`, or None for the hub's own if that already holds the commit."""
    cached = cache and _complete_snapshot(model, revision)
    return None if cached and cached.name == revision else cache


def _list_on_hub(model: str, revision: str | None, cache: Path | None) -> tuple[Path, list[Any]]:
    """Return the folder of the revision's commit, and the files that belong there."""
    # This resolves the commit and caches its list of files. For a cached commit, neither call goes online.
    with _waiting_for_a_busy_hub():
        snapshot = Path(snapshot_download(model, revision=revision, allow_patterns=["config.json"], cache_dir=cache))
    files = {file.path: file for file in get_cached_repo_tree(model, revision=snapshot.name, cache_dir=cache)}
    return snapshot, [files[name] for name in model_files(files, model)]


@contextmanager
def _waiting_for_a_busy_hub() -> Iterator[None]:
    """Have the hub's client use its `http_backoff` to resolve a revision and to list files, as it does to download.

    Those two requests go through the `get` of its shared session, which may hold a user's proxy or certificates.
    No other failure is retried, so that a run without a network turns to the cache at once.
    """
    session = get_session()
    vars(session)["get"] = partial(http_backoff, "GET", retry_on_status_codes=BUSY, retry_on_exceptions=())
    try:
        yield
    finally:
        vars(session).pop("get", None)


def _complete_snapshot(model: str, revision: str | None) -> Path | None:
    """Return the model's folder in the hub's cache, if it is whole.

    transformers itself caches only the files that it opens, and often no list of all.
    """
    try:
        config = try_to_load_from_cache(model, "config.json", revision=revision)
        if not isinstance(config, str):
            return None
        folder = Path(config).parent
        names = model_files((path.name for path in folder.iterdir() if path.is_file()), model)
    except (HFValidationError, InputError):
        return None
    needed = {
        shard
        for name in names
        if name.endswith(".index.json")
        for shard in read_json(folder / name)["weight_map"].values()
    }
    with suppress(CachedRepoTreeNotFoundError):
        listed = {file.path for file in get_cached_repo_tree(model, revision=folder.name)}
        needed |= listed & {"tokenizer.json", "tokenizer_config.json"}
    has_tokenizer = any(fnmatch(name, pattern) for name in names for pattern in TOKENIZER_FILES)
    return folder if has_tokenizer and needed <= set(names) else None


def _folder_digest(folder: Path) -> str:
    """Digest every file each time, since other weights can have the same size and date."""
    lines = (f"{file_digest(folder / name)}  {name}\n" for name in folder_files(folder))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _cause(error: BaseException) -> str:
    """Return the root of a chain of network errors, in a few words."""
    if isinstance(error, RepositoryNotFoundError):
        return "the hub has no such model, or it is private or gated (`hf auth login`)"
    if isinstance(error, RevisionNotFoundError):
        return "the hub has no such revision"
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return (str(error).strip() or type(error).__name__).splitlines()[0].split(" for url")[0].rstrip(".")
