"""Certificates made by released versions must keep verifying. Add files to tests/certificates; never remake one."""

from typing import get_args

import pytest
from kit import ROOT

import certify
from certify.checker.kinds import AnyClaim
from certify.checker.lemma import AnyProof

FILES = sorted((ROOT / "tests" / "certificates").glob("*.json"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_claim_is_accepted(path):
    assert [item.claim for item in certify.verify(path).accepted] == list(certify.Certificate.load(path).claims)


def test_every_kind_of_claim_and_proof_is_stored():
    stored = [certify.Certificate.load(path) for path in FILES]
    assert {type(claim) for certificate in stored for claim in certificate.claims} == set(get_args(AnyClaim))
    assert {type(lemma.proof) for certificate in stored for lemma in certificate.lemmas} == set(get_args(AnyProof))


def test_a_rule_whose_k_is_now_refused_keeps_its_report(tmp_path):
    """The certificate states k = 2 among its method's settings, so nothing about it is ambiguous."""
    stored = ROOT / "tests" / "certificates" / "own-method-with-a-number-k.json"
    assert certify.write_report(certify.Certificate.load(stored), tmp_path / "report.md").verdict == "converges"
    assert "k = 2" in (tmp_path / "report.md").read_text("utf-8")
