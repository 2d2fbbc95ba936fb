"""Create the tables."""

from alembic.operations import Operations
from sqlalchemy import Column, Integer, PrimaryKeyConstraint, Text, text

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    def table(name: str, key: list[str], optional: tuple[str, ...] = (), **own: type[Text | Integer]) -> None:
        types = {"tenant": Text, "thread": Text, **own, "document": Text}
        columns = (Column(column, types[column](), nullable=column in optional) for column in types)
        op.create_table(name, *columns, PrimaryKeyConstraint("tenant", "thread", *key, name=f"{name}_pkey"))

    def index(name: str, table: str, columns: list[str], where: str, unique: bool) -> None:
        only = text(where)
        op.create_index(name, table, columns, unique=unique, postgresql_where=only, sqlite_where=only)

    table("actant_threads", [], agent_id=Text, thread_id=Text)
    table("actant_inbound", ["id"], id=Text)
    table("actant_runs", ["id"], id=Text, number=Integer)
    table("actant_calls", ["id"], id=Text, run_id=Text, turn=Integer, ordinal=Integer, state=Text)
    table(
        "actant_entries",
        ["position"],
        optional=("run_id", "turn", "call_id"),
        position=Integer,
        role=Text,
        run_id=Text,
        turn=Integer,
        call_id=Text,
    )
    turn, call = ["tenant", "thread", "run_id", "turn"], ["tenant", "thread", "call_id"]
    op.create_index("actant_calls_by_turn", "actant_calls", turn)
    index("actant_calls_waiting", "actant_calls", ["tenant"], "state = 'waiting'", unique=False)
    index("actant_one_message_per_turn", "actant_entries", turn, "role = 'assistant'", unique=True)
    index("actant_one_result_per_call", "actant_entries", call, "role = 'tool'", unique=True)
