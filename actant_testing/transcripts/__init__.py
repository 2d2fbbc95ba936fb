"""Checks a transcript in a provider's own format against that provider's rules."""

from actant_testing.transcripts.checking import assert_valid_transcript, check_transcript
from actant_testing.transcripts.model import TranscriptFault

__all__ = ["TranscriptFault", "assert_valid_transcript", "check_transcript"]
