"""`mine`, `score` and `evaluate mining`, called in-process."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power


@pytest.fixture
def command(command):
    return lambda line, fails=False: command(*line.split(), fails=fails)


@pytest.fixture
def run_mining(command, tmp_path):
    def run(x, y, flags="", subcommand="mine", texts=(None, None), fails=False):
        for name, vectors, text in zip("xy", (x, y), texts, strict=True):
            np.save(f"{name}.npy", np.asarray(vectors, getattr(vectors, "dtype", np.float32)))
            (tmp_path / name).write_bytes(
                (text or "".join(f"{row}\n" for row in range(len(vectors)))).encode()
            )
        output = command(
            f"{subcommand} x y --vectors x.npy y.npy --out pairs --overwrite {flags}", fails
        )
        rows = (
            []
            if fails
            else [
                line.split("\t")
                for line in (tmp_path / "pairs").read_bytes().decode().split("\n")[:-1]
            ]
        )
        return (
            output if fails else [(float(score), source, target) for score, source, target in rows]
        )

    return run


def compute_dense_margins(x, y, k, margin):
    x, y = (
        v / np.linalg.norm(v, axis=1, keepdims=True) for v in (x.astype(float), y.astype(float))
    )
    cosines = x @ y.T
    means = (-np.sort(-cosines, 1)[:, :k].mean(1)[:, None] - np.sort(-cosines, 0)[:k].mean(0)) / 2
    return cosines, {"ratio": cosines / means, "distance": cosines - means, "absolute": cosines}[
        margin
    ]


def mine_dense(x, y, k, margin, retrieval):
    cosines, scores = compute_dense_margins(x, y, k, margin)
    forward = {
        (i, max(np.argsort(-cosines[i])[:k], key=lambda j: scores[i, j])) for i in range(len(x))
    }
    backward = {
        (max(np.argsort(-cosines[:, j])[:k], key=lambda i: scores[i, j]), j) for j in range(len(y))
    }
    candidates = {
        "forward": forward,
        "backward": backward,
        "intersection": forward & backward,
        "max": forward | backward,
    }[retrieval]
    kept = []
    for i, j in sorted(candidates, key=lambda pair: -scores[pair]):
        if retrieval != "max" or all(i != a and j != b for a, b in kept):
            kept.append((i, j))
    return {(str(i), str(j)): scores[i, j] for i, j in kept}


def sample_vectors(seed, spread, *sizes):
    random = np.random.default_rng(seed)
    return [(1 + spread * random.normal(size=(size, 24))).astype(np.float32) for size in sizes]


@pytest.mark.parametrize("retrieval", ["forward", "backward", "intersection", "max"])
@pytest.mark.parametrize("margin", ["ratio", "distance", "absolute"])
@pytest.mark.parametrize(
    ("spread", "sizes"),
    [(3, (150, 90)), (0.1, (80, 170)), (1, (4, 2))],
    ids=["spread", "near-parallel", "fewer than k"],
)
def test_mine_matches_dense_float64_search(run_mining, retrieval, margin, spread, sizes):
    x, y = sample_vectors(len(retrieval + margin), spread, *sizes)
    expected = mine_dense(x, y, 4, margin, retrieval)
    flags = f"--margin {margin} --retrieval {retrieval} --memory 0.0003"
    actual = run_mining(x, y, flags)
    assert {(source, target): score for score, source, target in actual} == pytest.approx(
        expected, abs=1e-6
    )
    scores = [score for score, *_ in actual]
    assert scores == sorted(scores, reverse=True)
    threshold = np.mean(scores) + 1e-7
    assert run_mining(x, y, f"{flags} --threshold={threshold}") == [
        row for row in actual if row[0] > threshold
    ]


def test_score_keeps_every_line_and_deduplicates_neighbors(run_mining):
    x, y = sample_vectors(0, 1, 30, 30)
    rows = [*range(30), 0, 0, 0, 0]
    text = "".join(f"{row}\n" for row in rows)
    actual = run_mining(
        x[[*rows, 1]], y[[*rows, 29]], subcommand="score", texts=(text + "\n", text + "29\n")
    )
    assert [row[1:] for row in actual] == [*((str(row), str(row)) for row in rows), ("", "29")]
    assert [row[0] for row in actual] == pytest.approx(
        [*compute_dense_margins(x, y, 4, "ratio")[1].diagonal()[rows], 0], abs=1e-6
    )


def test_mine_keeps_alignment_with_blank_lines_and_separators(run_mining):
    x, y = np.eye(5)[[0, 1, 2, 0, 3]] * [[1], [1], [1], [1], [0]], np.eye(5)[[2, 0, 1]]
    texts = "\ufeffa\tb\r\n\nc\rd\u2028e\na b\nzero\n\n", "C\nA\nB"
    assert sorted(row[1:] for row in run_mining(x.astype(np.float16), y, texts=texts)) == [
        ("a b", "A"),
        ("c d e", "C"),
    ]
    assert run_mining(x, y, texts=("\n" * 5, texts[1])) == []


def test_mine_applies_filters(run_mining):
    texts = (
        "one two\nsame old words\nshort\n",
        "eins zwei\nSame old words\nsehr viel länger als das\n",
    )

    def mine_sources(flags):
        return {
            source
            for _, source, _ in run_mining(
                np.eye(3), np.eye(3) + np.eye(3, k=1) * [[1], [0], [0]], flags, texts=texts
            )
        }

    assert mine_sources("--max-copied 0.5") == {"one two", "short"}
    assert mine_sources("--max-length-ratio 2") == {"one two", "same old words"}
    assert mine_sources("--margin absolute --ceiling 0.9") == {"one two"}


def test_mine_rejects_invalid_vectors(run_mining, tmp_path):
    x, y = sample_vectors(0, 1, 9, 9)
    assert "x.npy: has 9 rows, but x has 10 lines" in run_mining(
        x, y, texts=("a\n" * 10, None), fails=True
    )
    assert "x.npy has 24 dimensions, but y.npy has 5" in run_mining(x, y[:, :5], fails=True)
    assert "between 1 and 128" in run_mining(x, y, "-k 129", fails=True)
    assert "differ in length: 9 and 8" in run_mining(x, y[:8], subcommand="score", fails=True)
    y[6, 2] = np.nan
    assert "y.npy: row 7 holds NaN" in run_mining(x, y, fails=True)
    assert {path.name for path in tmp_path.iterdir()} == {"x", "y", "x.npy", "y.npy"}


def test_mine_reads_raw_vectors_and_writes_aligned_files(run_mining, command, tmp_path):
    x, y = sample_vectors(0, 1, 9, 7)
    expected = run_mining(x, y)
    x.tofile("x.bin"), y.tofile("y.bin")
    assert "x.bin: does not hold rows of 1024" in command(
        "mine x y --vectors x.bin y.bin --aligned a b", fails=True
    )
    command("mine x y --vectors x.bin y.bin --dim 24 --aligned a b")
    assert [*zip(*((tmp_path / name).read_text().split() for name in "ab"), strict=True)] == [
        row[1:] for row in expected
    ]


def test_mine_approximate_finds_planted_pairs_with_exact_scores(run_mining):
    x, noise = sample_vectors(0, 1, 10_000, 10_000)
    x = x[:, :8] - 1
    y = x + 0.01 * noise[:, :8]
    actual = run_mining(x, y, "--approximate 8 --margin absolute")
    cosines = (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    correct = {int(source): score for score, source, target in actual if source == target}
    assert len(correct) > 9900
    assert [*correct.values()] == pytest.approx(cosines[[*correct]], abs=1e-6)


def test_evaluate_mining_on_synthetic_benchmark(command, text, translator, tmp_path):
    texts = f"--parallel avo={text}/test.avo,ulmi={text}/test.ulmi"
    texts += f" --mono avo={text}/mono.avo --mono ulmi={text}/mono.ulmi"
    assert "100 pairs hidden" in command(f"evaluate hide {texts} --one-in 3 --out set")
    corpora = [
        dict(
            line.split("\t")
            for line in (tmp_path / "set" / f"pile.{name}").read_text().splitlines()
        )
        for name in ("avo", "ulmi")
    ]
    gold = [line.split("\t") for line in (tmp_path / "set" / "gold").read_text().splitlines()]
    assert [*map(len, corpora)] == [400, 400]
    assert {(corpora[0][a], corpora[1][b]) for a, b in gold} == {
        *zip(
            *((text / f"test.{name}").read_text().splitlines() for name in ("avo", "ulmi")),
            strict=True,
        )
    }

    mining = f"mine set/pile.avo set/pile.ulmi --model {translator} --langs avo ulmi --centre"
    command(f"{mining} --out sentences")
    command(f"{mining} --out ids --ids")
    by_ids = command("evaluate mining ids set/gold")
    assert by_ids == command("evaluate mining sentences set/gold set/pile.avo set/pile.ulmi")
    actual = [line.split("\t")[1:] for line in (tmp_path / "ids").read_text().splitlines()]
    assert float(by_ids.splitlines()[1].split()[-2]) == sum(pair in gold for pair in actual)
    assert "is not in set/pile.ulmi" in command(
        "evaluate mining ids set/gold set/pile.ulmi set/pile.avo", fails=True
    )
    assert "give the BUCC texts too" in command("evaluate mining sentences set/gold", fails=True)


def test_evaluate_mining_tunes_threshold_on_other_split(command, tmp_path):
    (tmp_path / "gold").write_text("a\tA\nb\tB\nc\tC\nd\tD\n")
    (tmp_path / "train").write_text("9\ta\tA\n8\tb\tB\n4\tc\tX\n3\tx\tY\n")
    (tmp_path / "test").write_text("7\tx\tA\n6.5\tb\tB\n6\tc\tC\n1\td\tD\n")
    _, result, best = command(
        "evaluate mining test gold --tune-on train gold --plot curve.png"
    ).splitlines()
    assert [*map(float, result.split()[1:])] == [6, 2, 50, 25, 33.3]
    assert best.split()[-4:] == ["4", "75.0", "75.0", "75.0"]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_mine_whiten_matches_scipy_and_suppresses_dominant_directions(run_mining):
    random = np.random.default_rng(0)
    meanings = random.normal(size=(400, 24))
    x, y = (meanings + 5 + 30 * random.normal(size=(400, 4)) @ np.eye(4, 24) for _ in range(2))

    def whiten_reference(vectors):
        covariance = np.cov(vectors.T, bias=True)
        floor = (0.3 + 24 / 400) * np.trace(covariance) / 24
        return (vectors - vectors.mean(0)) @ fractional_matrix_power(
            covariance + floor * np.eye(24), -0.5
        )

    actual = run_mining(x, y, "--whiten")
    expected = mine_dense(whiten_reference(x), whiten_reference(y), 4, "ratio", "max")
    assert {(a, b): score for score, a, b in actual} == pytest.approx(expected, abs=1e-5)
    correct = [sum(a == b for _, a, b in rows) for rows in (run_mining(x, y, "--centre"), actual)]
    assert correct[1] > 3 * correct[0]


def test_score_length_penalty_uses_median_ratio(run_mining):
    x, _ = sample_vectors(0, 3, 40, 1)
    sources = [f"{row:010}" for row in range(40)]
    targets = [f"{row:0{60 if row == 7 else 30}}" for row in range(40)]
    texts = tuple("\n".join(lines) for lines in (sources, targets))
    plain, penalized = (
        np.array([row[0] for row in run_mining(x, x, flags, "score", texts)])
        for flags in ("", "--length-penalty 0.5")
    )
    assert plain - penalized == pytest.approx(0.5 * np.log(2) * (np.arange(40) == 7), abs=1e-7)


def test_mine_deduplicates_identical_lines(run_mining):
    x, y = sample_vectors(0, 1, 1, 3)
    actual = run_mining(x.repeat(5, 0), y, texts=("0\n" * 5, None))
    assert {row[1:]: row[0] for row in actual} == pytest.approx(mine_dense(x, y, 4, "ratio", "max"))
