"""From a problem, an analysis or a certificate to report files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from certify.checker.certificate import Certificate
from certify.errors import InputError
from certify.model.model import Model
from certify.output import identity, require_outputs, require_writable, write_atomically
from certify.problem import Problem
from certify.problem.loader import load_with_files
from certify.problem.starts import start_file
from certify.report.document import Document
from certify.report.render import pdf
from certify.results.analysis import Analysis
from certify.results.records import BoundResult, ProofResult
from certify.results.request import Request
from certify.results.verification import verify

if TYPE_CHECKING:
    from certify.sweeps.result import Sweep

Source = Analysis | BoundResult | ProofResult | Problem | Certificate | str | Path
Paths = str | Path | Sequence[str | Path]
_FIGURE_KINDS = {".md": "svg", ".html": "svg", ".tex": "pdf", ".pdf": "pdf"}


def write_report(
    source: Source,
    path: Paths,
    *,
    claim: str | None = None,
    fragment: bool = False,
    keep: Sequence[Path] = (),
    **options: Any,
) -> Analysis:
    """Write a report to each path, in the format that its suffix names, and return the analysis that it shows.

    `source` is a result, a problem (checked with `options`), a certificate, or the path of a .toml problem or of a
    certificate. The certificate is always verified first, and is saved beside each report, as are the figures.
    With `claim`, such as "alpha >= 27" or "recommended", the report is on that claim alone. If it is not proved,
    nothing is written: `Rejected` is raised where it is false, and `Unsupported` where it is undecided.
    With `fragment`, a .tex file is one to \\input. No file that is read is replaced, nor is any in `keep`.
    """
    from certify.report import selection
    from certify.report.content.report import certificate_name, compose

    targets = require_targets(path, fragment)
    source, read = _opened(source)
    inputs = [*keep, *read, *filter(None, [start_file(options.get("start"))])]
    require_outputs(targets, inputs)
    if isinstance(source, Problem):
        source, options = selection.searched(source, claim, options), {}
    certificate = _certificate(source, options)
    if claim is not None:
        certificate = selection.alone(source if isinstance(source, Analysis) else verified(certificate), claim)
    analysis = _with_question(verified(certificate), source)
    readable = _with_identities(analysis)
    if readable != analysis.certificate and not isinstance(source, Certificate):  # a stored one keeps its hash
        analysis = _with_question(verified(readable), source)
    is_whole = claim is None and isinstance(source, Analysis) and source.asked is not None  # the result of a `check`
    document = compose(analysis, selection.consequence(analysis, claim), readable.lemmas, is_whole)
    files = files_of(document, targets, fragment)
    if analysis.accepted:
        encoded = analysis.certificate.encode()
        copies = {identity(copy): copy for copy in (t.with_name(certificate_name(document.key)) for t in targets)}
        if isinstance(source, Certificate) and read:
            copies.pop(identity(read[0]), None)  # The certificate that was read may be the very copy.
        files = dict.fromkeys(copies.values(), encoded) | files
    write_files(files | _second_checks(readable, targets), inputs)
    return analysis


def write_sweep_report(sweep: Sweep, path: Paths, *, fragment: bool = False) -> None:
    """Write a sweep's report to each path. The certificates of its thresholds are verified, and saved beside it."""
    from certify.report.content.sweep import certificates, compose

    targets, stored = require_targets(path, fragment), certificates(sweep)
    if any(map(is_script, targets)):
        raise InputError("a second check is of one certificate: write it from one of the sweep's certificates")
    for data in stored.values():
        verify(Certificate.decode(data))
    beside = {target.with_name(name): data for target in targets for name, data in stored.items()}
    write_files(beside | files_of(compose(sweep), targets, fragment))


def require_targets(path: Paths, fragment: bool = False) -> list[Path]:
    """Fails before any long work if the reports could not be written."""
    targets = [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))
    suffixes = [target.suffix.lower() for target in targets]
    for target, suffix in zip(targets, suffixes):
        if suffix not in _FIGURE_KINDS and not is_script(target):
            raise InputError(f"cannot write {target}: a report's name ends in .md, .html, .tex, .pdf or .py")
        require_writable(target)
    if fragment and ".tex" not in suffixes:
        raise InputError("a fragment is LaTeX: give a file name that ends in .tex")
    if ".pdf" in suffixes:
        pdf.require_typst()
    return targets


def is_script(target: Path) -> bool:
    """A .py file is the standalone second check."""
    return target.suffix.lower() == ".py"


def _second_checks(certificate: Certificate, targets: Sequence[Path]) -> dict[Path, bytes]:
    if not (scripts := list(filter(is_script, targets))):
        return {}
    from certify.report.recheck import script

    return dict.fromkeys(scripts, script(certificate).encode())


def _opened(source: Source) -> tuple[Source, list[Path]]:
    """A path becomes a problem or a certificate, with the files that were read for it."""
    if not isinstance(source, str | Path):
        return source, []
    if Path(source).suffix.lower() == ".toml":
        return load_with_files(source, {})
    certificate = Certificate.load(source)
    if not certificate.claims:
        certificate.recheck()  # which rejects it, as `verify` does
    return certificate, [Path(source)]


def _certificate(source: Source, options: dict[str, Any]) -> Certificate:
    if options:
        raise InputError(f"{', '.join(options)} can be given only with a problem: a certificate's settings are fixed")
    certificate = source if isinstance(source, Certificate) else getattr(source, "certificate", None)
    if not isinstance(certificate, Certificate):
        raise InputError("expected a problem, a certificate, or a result that has a certificate")
    return certificate


def verified(certificate: Certificate) -> Analysis:
    """The certificate is read back from its bytes, so that nothing that only the search knew can reach the report."""
    stored = Certificate.decode(certificate.encode())
    return verify(stored) if stored.claims else Analysis(Model(stored.problem), (), stored)


def _with_question(analysis: Analysis, source: Source) -> Analysis:
    """The verdict is about the settings and the starts that were given, which a certificate does not record."""
    if not isinstance(source, Analysis) or source.request == Request():
        return analysis
    return replace(analysis, asked=source.asked, request=source.request, notes=source.notes)


def _with_identities(analysis: Analysis) -> Certificate:
    from certify.provers.sos.identities import is_polynomial, with_identities

    certificate = analysis.certificate
    return with_identities(certificate) if certificate.lemmas and is_polynomial(analysis.model) else certificate


def files_of(document: Document, targets: Sequence[Path], fragment: bool = False) -> dict[Path, bytes]:
    """The figures, then the reports. All are made before any is written."""
    targets = [target for target in targets if not is_script(target)]
    figures = {
        target.parent / document.picture_path(picture, kind): picture.draw(kind)
        for target in targets
        for kind in [_FIGURE_KINDS[target.suffix.lower()]]
        for picture in document.pictures
    }
    return figures | {target: _render(document, target.suffix.lower(), fragment) for target in targets}


def _render(document: Document, suffix: str, fragment: bool) -> bytes:
    from certify.report.render import html, latex, markdown

    if suffix == ".pdf":
        return pdf.render(document)
    if suffix == ".tex":
        return latex.render(document, fragment).encode()
    return (html if suffix == ".html" else markdown).render(document).encode()


def write_files(files: dict[Path, bytes], inputs: Sequence[Path] = ()) -> None:
    for path in files:
        require_outputs([path], inputs)
    for path, data in files.items():
        try:
            path.parent.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {path.parent}: {error.strerror}") from None
        write_atomically(path, data)
