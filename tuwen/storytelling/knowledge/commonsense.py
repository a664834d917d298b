"""The commonsense graph, and how it expands each photo's concepts (the story paper's 2.3)."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

from tuwen.console import note
from tuwen.data.tables import Columns, read_table
from tuwen.errors import require, require_counts
from tuwen.storage.files import read_json, write_json
from tuwen.storage.stages import cached_folder, file_fingerprint
from tuwen.storytelling.knowledge.visual_genome import stream_statements
from tuwen.storytelling.scene import plain_name

Triple = Sequence[str]  # subject, predicate, object
TRIPLE_COLUMNS = Columns(
    {
        "subject": ["subject", "head"],
        "predicate": ["predicate", "relation"],
        "object": ["object", "tail"],
    },
    required=3,
)


class KnowledgeGraph:
    def __init__(
        self, triples: Sequence[Triple], max_concepts: int = 60, neighbour_room: int = 10
    ) -> None:
        """Earlier triples take priority."""
        require_counts(max_concepts=max_concepts)
        require_counts(0, neighbour_room=neighbour_room)
        self.triples, self.max_concepts, self.neighbour_room = triples, max_concepts, neighbour_room
        self.objects: dict[str, dict[str, None]] = {}  # each subject's objects, in order
        for subject, _, thing in triples:
            self.objects.setdefault(subject, {})[thing] = None

    def expand(self, concepts: Sequence[Sequence[str]]) -> list[list[str]]:
        """For each photo of a sequence, the concepts that the graph adds."""
        hops = [self._one_hop(own) for own in concepts]
        room = max(0, self.max_concepts - self.neighbour_room)
        expanded = [
            [*own, *hop][: max(room, len(own))] for own, hop in zip(concepts, hops, strict=True)
        ]
        added = []
        for place, own in enumerate(concepts):
            nearby = set(
                chain(*expanded[max(0, place - 1) : place], *expanded[place + 1 : place + 2])
            )
            linked = [concept for concept in self._one_hop(expanded[place]) if concept in nearby]
            every = list(dict.fromkeys([*expanded[place], *linked, *hops[place]]))
            added.append(every[len(own) : self.max_concepts])
        return added

    def reachable(self) -> set[str]:
        """All that an expansion can add."""
        return {thing for things in self.objects.values() for thing in things}

    def _one_hop(self, concepts: Sequence[str]) -> list[str]:
        """Every concept's first object, then every concept's second, so that none fills the cap."""
        rounds = zip_longest(*(self.objects.get(concept, ()) for concept in concepts))
        found = dict.fromkeys(chain.from_iterable(rounds))
        return [concept for concept in found if concept is not None and concept not in concepts]


def read_triples(files: Sequence[Path], more_than: int, encoding: str = "utf-8") -> list[Triple]:
    """All the triples of tables, then the frequent ones of relationships files (`.json`)."""
    require_counts(0, more_than=more_than)
    for file in files:
        require(
            file.is_file(),
            f"{file} is not a file. knowledge.file takes a relationships.json or a table of "
            "triples, or several as 'knowledge.file=[FILE,FILE]'.",
        )
    counted = [file for file in files if file.suffix.lower() == ".json"]
    triples = [row for file in files if file not in counted for row in _table(file, encoding)]
    frequent = _frequent_triples(counted, more_than) if counted else []
    listed = set(triples)
    return [*dict.fromkeys(triples), *(each for each in frequent if tuple(each) not in listed)]


def _frequent_triples(paths: Sequence[Path], more_than: int) -> list[Triple]:
    """Counted over all the files together, the commonest first. A file's copy adds nothing."""
    files = {file_fingerprint(path): path for path in paths}
    names = " and ".join(map(str, files.values()))

    def build(folder: Path) -> None:
        note(f"Counting the triples of {names} once.")
        counts = Counter[tuple[str, str, str]]()
        for path in files.values():
            own = Counter(
                (subject.name, predicate, thing.name)
                for _, statements in stream_statements(path)
                for subject, predicate, thing in statements
            )
            require(own, f"{path} holds no relationships for the knowledge graph.")
            counts += own
        require(
            (most := max(counts.values())) > more_than,
            f"{names} would add nothing to the knowledge graph: no triple is seen more than "
            f"{more_than} times (the commonest: {most}). Lower knowledge.more_than.",
        )
        kept = [triple for triple, count in counts.items() if count > more_than]
        write_json(folder / "triples.json", sorted(kept, key=lambda t: (-counts[t], t)))

    folder = cached_folder("knowledge", [*sorted(files), more_than], build)
    return read_json(folder / "triples.json")


def _table(path: Path, encoding: str) -> list[tuple[str, ...]]:
    triples = []
    for place, cells in read_table(path, TRIPLE_COLUMNS, encoding):
        triples.append(tuple(plain_name(cells[role]) for role in TRIPLE_COLUMNS.names))
        require(all(triples[-1]), f"{place} needs a subject, a predicate and an object.")
    require(triples, f"{path} holds no triples for the knowledge graph.")
    return triples
