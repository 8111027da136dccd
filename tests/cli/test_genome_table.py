from evolutiond.cli.genome_table import print_genomes
from evolutiond.core.records import Genome


def test_genomes_fit_80_columns_and_failures_give_their_reasons(capsys):
    terms = dict.fromkeys(("valid", "perf", "novelty", "frontier", "radical"), 0.123)
    born = {"generation": 12, "parents": [101, 102], "operator": "structural"}
    scored = Genome(id=200, status="scored", score=-0.00123457, fitness=0.123, fitness_terms=terms, **born)
    crashed = [Genome(id=n, status="crashed", reason="Traceback:\n  File a\nKeyError: 1", **born) for n in (201, 202)]
    print_genomes([scored, *crashed])
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[3].split()[:4] == ["201", "101,102", "structural", "crashed"]
    assert lines[-1] == "201, 202: Traceback: ... KeyError: 1"


def test_a_long_run_is_printed_as_it_comes_and_a_common_failure_takes_one_short_line(capsys):
    def genomes():
        for n in range(1001):
            if n == 1000:
                assert capsys.readouterr().out.splitlines()[-1].startswith("999 ")
            yield Genome(id=n, generation=0, operator="llm", reason="KeyError", fitness_terms={f"t{n // 1000}": 1})

    print_genomes(genomes())
    _, heading, _, row, _, failures = capsys.readouterr().out.splitlines()
    assert (heading.split()[-1], row.split()[0]) == ("t1", "1000")
    assert failures.endswith("28, 29 and 971 more: KeyError")
