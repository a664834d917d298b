"""The commonsense graph, and how it expands each photo's concepts (the story paper's 2.3)."""

from collections import Counter
from collections.abc import Iterable, Sequence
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


def read_triples(path: Path, more_than: int, encoding: str = "utf-8") -> list[Triple]:
    """From Visual Genome's relationships (`.json`), the commonest first; or all of a table's."""
    require_counts(0, more_than=more_than)
    if path.suffix.lower() != ".json":
        triples: list[Triple] = list(dict.fromkeys(_table(path, encoding)))
        require(triples, f"{path} holds no triples, so the knowledge graph would be empty.")
        return triples

    def build(folder: Path) -> None:
        note(f"Counting the triples of {path} once.")
        counts = Counter(
            (subject.name, predicate, thing.name)
            for _, statements in stream_statements(path)
            for subject, predicate, thing in statements
        )
        require(counts, f"{path} holds no relationships, so the knowledge graph would be empty.")
        require(
            (most := max(counts.values())) > more_than,
            f"The knowledge graph would be empty: no triple of {path} is seen more than "
            f"{more_than} times (the commonest: {most}). Lower knowledge.more_than.",
        )
        kept = [triple for triple, count in counts.items() if count > more_than]
        write_json(folder / "triples.json", sorted(kept, key=lambda t: (-counts[t], t)))

    return read_json(
        cached_folder("knowledge", [file_fingerprint(path), more_than], build) / "triples.json"
    )


def _table(path: Path, encoding: str) -> Iterable[tuple[str, ...]]:
    for place, cells in read_table(path, TRIPLE_COLUMNS, encoding):
        triple = tuple(plain_name(cells[role]) for role in TRIPLE_COLUMNS.names)
        require(all(triple), f"{place} needs a subject, a predicate and an object.")
        yield triple
