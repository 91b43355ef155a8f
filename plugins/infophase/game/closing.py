"""What a server leaves behind when it stops: the results so far, and a report."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from infophase.files.outputs import Outputs
from infophase.game.election import WRITERS
from infophase.game.play import Game
from infophase.report.page import Plot, Report, Section, Table
from infophase.report.plots import BLUE, GREEN, GREY, PURPLE, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_results(game: Game, outputs: Outputs) -> dict[str, Any]:
    """Write the files of each puzzle that has had a vote, and return the JSON summary."""
    puzzles = []
    for name, board in game.boards.items():
        election = game.election(name) if game.store.votes(name) else None
        if election:
            for kind, write in WRITERS.items():
                write(election, outputs.path(f"_{name}.{kind}"))
        puzzles.append(
            {
                "name": name,
                "title": board.puzzle.title,
                "n_reflections": len(board.puzzle.reflections),
                "d_min": float(board.puzzle.reflections.d_spacing.min()),
                "finished": game.finished(name),
                "generations": election.curves() if election else game.store.records(name),
                "baseline": asdict(board.baseline),
                "result": election and election.summary(),
            }
        )
    players = [asdict(player) for player in game.store.players()]
    return {"database": game.store.path, "puzzles": puzzles, "players": players}


def closing_report(summary: dict[str, Any]) -> Report:
    puzzles, players = summary["puzzles"], summary["players"]
    sections = [_puzzle_section(puzzle) for puzzle in puzzles]
    if players:
        formats = {"name": "", "level": "d", "score": ".1f", "rounds": "d", "children": "d"}
        columns = [
            (key, spec, [player[key] for player in players]) for key, spec in formats.items()
        ]
        sections.append(Section("Leaderboard", [Table(columns)]))
    kept = f"The game is kept in {summary['database']}. The same command takes it up again."
    return Report("CrowdPhase", [*map(_verdict, puzzles), kept], sections)


def _verdict(puzzle: dict[str, Any]) -> str:
    result, title = puzzle["result"], puzzle["title"]
    if result is None:
        stage = "awaiting votes" if puzzle["finished"] else "still in play"
        return f"{title}: {stage}, after generation {len(puzzle['generations']) - 1}."
    elected = f"{title}: the elected map has {result['winning_votes']} of {result['n_votes']} votes"
    if result["phase_error"] is None:
        return f"{elected}. No answer is known, so it is a guess."
    return (
        f"{elected}, a phase error of {result['phase_error']:.0f} degrees "
        f"(random: {puzzle['baseline']['phase_error']:.0f}) and a map correlation of "
        f"{result['map_cc']:.2f} (random: {puzzle['baseline']['map_cc']:.2f})."
    )


def _puzzle_section(puzzle: dict[str, Any]) -> Section:
    size = f"{puzzle['n_reflections']} reflections, to {puzzle['d_min']:.1f} A."
    plot = Plot("The population's means, generation by generation.", partial(_draw_curves, puzzle))
    return Section(puzzle["title"], [size, plot])


def _draw_curves(puzzle: dict[str, Any], figure: "Figure") -> None:
    """Fig. 4 of Jorda, Sawaya & Yeates (2014)."""
    records = puzzle["generations"]
    curves = {key: [record[key] for record in records] for key in records[0]}
    known = records[0]["mean_phase_error"] is not None
    axes = panels(figure, 1 + known)
    axes[-1].plot(curves["mean_skewness"], ".-", color=BLUE)
    axes[-1].set(ylabel="skewness")
    if known:
        axes[0].plot(curves["mean_phase_error"], ".-", color=PURPLE, label="players")
        if "control_phase_error" in curves:
            axes[0].plot(curves["control_phase_error"], color=GREEN, label="perfect play")
        axes[0].axhline(puzzle["baseline"]["phase_error"], color=GREY, ls=":", label="random")
        axes[0].set(ylabel="phase error (degrees)", ylim=(0, 120))
        axes[0].legend()
    for panel in axes:
        panel.set(xlabel="generation")
        panel.locator_params("x", integer=True)
