"""One conversation, written in each format."""

ASK = {"role": "user", "content": "Hello"}


class Chat:
    name, key, title = "openai-chat", "messages", "OpenAI Chat"
    user = ASK

    def calls(*ids):
        calls = [{"id": i, "type": "function", "function": {"name": "f", "arguments": "{}"}} for i in ids]
        return [{"role": "assistant", "content": None, "tool_calls": calls}]

    def results(*ids):
        return [{"role": "tool", "tool_call_id": i, "content": "ok"} for i in ids]


class Responses:
    name, key, title = "openai-responses", "input", "OpenAI Responses"
    user = ASK

    def calls(*ids):
        return [{"type": "function_call", "call_id": i, "name": "f", "arguments": "{}"} for i in ids]

    def results(*ids):
        return [{"type": "function_call_output", "call_id": i, "output": "ok"} for i in ids]


class Anthropic:
    name, key, title = "anthropic", "messages", "Anthropic"
    user = ASK

    def calls(*ids):
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": i, "name": "f", "input": {}} for i in ids],
            }
        ]

    def results(*ids):
        return [
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": i, "content": "ok"} for i in ids],
            }
        ]


class Gemini:
    name, key, title = "gemini", "contents", "Gemini"
    user = {"role": "user", "parts": [{"text": "Hello"}]}  # noqa: RUF012

    def calls(*ids):
        return [
            {"role": "model", "parts": [{"functionCall": {"id": i, "name": "f", "args": {}}} for i in ids]}
        ]

    def results(*ids):
        return [
            {
                "role": "user",
                "parts": [{"functionResponse": {"id": i, "name": "f", "response": {}}} for i in ids],
            }
        ]


class PydanticAI:
    name, key, title = "pydantic-ai", "messages", "Pydantic AI"
    user = {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hello"}]}  # noqa: RUF012

    def calls(*ids):
        return [
            {
                "kind": "response",
                "parts": [{"part_kind": "tool-call", "tool_call_id": i, "tool_name": "f"} for i in ids],
            }
        ]

    def results(*ids):
        return [
            {
                "kind": "request",
                "parts": [{"part_kind": "tool-return", "tool_call_id": i, "tool_name": "f"} for i in ids],
            }
        ]


ALL = [Chat, Responses, Anthropic, Gemini, PydanticAI]


def write(form, outline):
    """`"u ab AB"` is a user's message, the calls a and b, and their results."""
    messages = []
    for word in outline.split():
        if word == "u":
            messages.append(form.user)
        else:
            messages += form.calls(*word) if word.islower() else form.results(*word.lower())
    return messages
