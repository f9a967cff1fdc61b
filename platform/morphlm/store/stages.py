"""Stages: the steps of a run, each in a folder that is named by all that determines its content."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from morphlm import storage
from morphlm.errors import InputError
from morphlm.recipe import flatten
from morphlm.store import layout
from morphlm.store.layout import MANIFEST_FILE, WEIGHTS
from morphlm.store.manifest import (
    find_manifest,
    finished_stages,
    hashes_of,
    key_of,
    read_manifest,
    write_manifest,
)

# Raise a kind's number when a fix changes what it writes: its stages, and all later ones, then
# get new names.
REVISIONS = {
    layout.SENTENCES: 2,
    layout.LEXICONS: 2,
    layout.TOKENS: 1,
    layout.MARKED_TEXT: 1,
    layout.STATISTICS: 1,
    layout.MODELS: 1,
    layout.SCORES: 1,
    layout.RESCORING: 2,
    layout.BASELINES: 1,
}
# Files whose hashes the manifest records. Shards of a corpus are too large to read at every
# start, and have checksums of their own.
_HASHED = (".json", ".jsonl", layout.VOCABULARY_FILE, *layout.LARGE_FILES)


@dataclass(frozen=True)
class InputFile:
    """A user's file, as it was when a stage was named after it."""

    location: str
    size: int
    changed: str
    """Its ETag, or else when it was last changed."""
    fingerprint: str

    @classmethod
    def of(cls, location: str) -> Self:
        """Take a file's size, date and fingerprint."""
        return cls(
            storage.absolute(location), *storage.stat(location), storage.fingerprint(location)
        )

    def check_unchanged(self) -> None:
        """Raise if the file has changed since the stage was named. Call it after reading."""
        was_touched = storage.stat(self.location) != (self.size, self.changed)
        if was_touched and storage.fingerprint(self.location) != self.fingerprint:
            raise storage.changed_while_read(storage.redacted(self.location))


@dataclass(frozen=True)
class Stage:
    """A step of a plan, and the folder for its output. Once finished, it has a `Manifest`."""

    output: str
    kind: str
    name: str
    settings: Mapping[str, Any]
    inputs: Mapping[str, Any]
    """Fingerprints of files, and keys of earlier stages."""
    inside: "Stage | None" = None
    """The stage in whose folder this one lies."""
    untracked: tuple[str, ...] = ()
    """Files and subfolders that may change, or be deleted, without undoing the stage."""

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that determines its content, as its manifest records it."""
        parts = {"settings": flatten(self.settings), "inputs": self.inputs}
        identity: dict[str, Any] = json.loads(json.dumps(parts))  # as a manifest gives it back
        return {"kind": self.kind, "name": self.name, "revision": REVISIONS[self.kind], **identity}

    @cached_property
    def key(self) -> str:
        return key_of(self.identity)

    @property
    def path(self) -> str:
        """Its folder, relative to the output folder."""
        own = layout.stage_path(self.kind, self.name, self.key)
        return f"{self.inside.path}/{own}" if self.inside else own

    @property
    def folder(self) -> str:
        return storage.join(self.output, self.path)

    def is_finished(self) -> bool:
        """Tell whether the manifest is there, and every file that it lists."""
        manifest = find_manifest(self.folder)
        if manifest is None or (self.inside and not self.inside.is_finished()):
            return False
        return manifest.files.items() <= storage.sizes(self.folder).items()

    def damaged_files(self, *, with_weights: bool = False) -> list[str]:
        """List the manifest's files that are missing or changed, reading the weights if asked."""
        manifest = find_manifest(self.folder)
        size_only = () if with_weights else layout.LARGE_FILES
        return manifest.damaged_files(size_only) if manifest else []

    def is_damaged(self, with_weights: bool = False) -> bool:
        """Tell whether a file, or the manifest itself, was lost or changed after it finished."""
        if find_manifest(self.folder):
            return bool(self.damaged_files(with_weights=with_weights))
        return any(storage.exists(storage.join(self.folder, x)) for x in (MANIFEST_FILE, WEIGHTS))

    def check_files(self, written: Iterable[str]) -> None:
        """Raise unless the folder has exactly these files, so that no row is lost or doubled."""
        found = (x for x in storage.sizes(self.folder) if not x.endswith(storage.TEMP_SUFFIX))
        if sorted(found) != sorted(written):
            raise InputError(
                storage.redacted(self.folder),
                "was changed by something else while it was written",
                "Let any other run into this output end, and run again",
            )

    def finish(self, summary: Mapping[str, Any], finished_at: float | None = None) -> None:
        """Write the manifest. It comes last because an object store cannot rename a folder."""
        files = {}
        for name, size in storage.sizes(self.folder).items():
            top = name.partition("/")[0]
            is_untracked = bool({name, top} & {*self.untracked})
            # Delete leftover temporary files: among shards they would double rows, and among
            # checkpoints they waste space. Those of other untracked files may be in use.
            if name.endswith(storage.TEMP_SUFFIX) and (
                not is_untracked or top == layout.CHECKPOINTS
            ):
                storage.remove(storage.join(self.folder, name))
            elif name != MANIFEST_FILE and not is_untracked:
                files[name] = size
        is_small = self.inside or self.kind == layout.BASELINES
        hashes = hashes_of(self.folder, [x for x in files if is_small or x.endswith(_HASHED)])
        record = {"finished": finished_at or time.time(), "summary": summary, "files": files}
        write_manifest(self.folder, {**self.identity, **record, "sha256": hashes})

    def discard_model(self) -> None:
        """Have a model made again. Its weights go, or the stage would count as damaged."""
        self.mark_unfinished()
        storage.remove(storage.join(self.folder, WEIGHTS))

    def mark_unfinished(self) -> None:
        """Remove the manifest, so that the stage is made again."""
        storage.remove(storage.join(self.folder, MANIFEST_FILE))

    def summary(self) -> dict[str, Any]:
        """Read a finished stage's counts and figures."""
        return read_manifest(self.folder).summary

    def files(self, subfolder: str) -> list[str]:
        """Return the locations of a finished stage's files in a subfolder, in order."""
        return read_manifest(self.folder).shards(subfolder)

    def changes(self) -> list[str]:
        """List how it differs from the stage of its name that was finished last, if any."""
        parent = self.inside.folder if self.inside else self.output
        namesakes = [x for x in finished_stages(parent, self.kind) if x.name == self.name]
        # If it has a manifest, only the model that holds it has changed: nothing to list.
        if not namesakes or find_manifest(self.folder):
            return []
        old, settings = namesakes[-1], self.identity["settings"]
        changes = [
            f"{key} {_shown(old.settings, key)} -> {_shown(settings, key)}"
            for key in _differing(old.settings, settings)
        ]
        changes += [f"{key} changed" for key in _differing(old.inputs, self.identity["inputs"])]
        return changes or ["made by another version of morphlm"]


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in new | old if old.get(key) != new.get(key)]


def _shown(settings: dict[str, Any], key: str) -> str:
    """Format a setting. One that a manifest leaves out is at its default."""
    return json.dumps(settings[key]) if key in settings else "default"
