"""Each transcript format: how to recognise it, how to read it, and the rules that are its alone."""

from actant_testing.transcripts.formats import anthropic, gemini, openai_chat, openai_responses, pydantic_ai
from actant_testing.transcripts.model import Format

FORMATS: dict[str, Format] = {
    module.FORMAT.name: module.FORMAT
    for module in (openai_chat, openai_responses, anthropic, gemini, pydantic_ai)
}
