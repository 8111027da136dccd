"""An experiment's genomes as a table, with the reasons for its failures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from evolutiond.cli.output import listed, number, one_line, print_table, say
from evolutiond.core.records import Genome
from evolutiond.protocol import MAX_PAGE


def print_genomes(found: Iterable[Genome]) -> None:
    """Each page is printed as it comes, under a heading of its own."""
    remaining, failed = iter(found), defaultdict(list)
    page = list(islice(remaining, MAX_PAGE))
    while True:
        _print_page(page)
        for genome in page:
            if lines := (genome.reason or "").strip().splitlines():
                gist = lines if len(lines) < 3 else [lines[0], "...", lines[-1]]  # A traceback ends in its cause.
                failed[one_line(" ".join(gist), 400)].append(str(genome.id))
        if not (page := list(islice(remaining, MAX_PAGE))):
            break
        say("")
    if failed:
        say("\n".join(["", *(f"{listed(ids)}: {reason}" for reason, ids in failed.items())]))


def _print_page(genomes: Sequence[Genome]) -> None:
    """Made to fit 80 columns. The term `valid` is 1 wherever there is a score."""
    terms = list(dict.fromkeys(term for each in genomes for term in each.fitness_terms if term != "valid"))

    def row(genome: Genome) -> Sequence[str]:
        fitness = (number(each and round(each, 3)) for each in (genome.fitness, *map(genome.fitness_terms.get, terms)))
        score = genome.status if genome.score is None else number(genome.score)
        return str(genome.id), ",".join(map(str, genome.parents)) or "-", genome.operator, score, *fitness

    print_table(("id", "parents", "operator", "score", "fit", *terms), map(row, genomes))
