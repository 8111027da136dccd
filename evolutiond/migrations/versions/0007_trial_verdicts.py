"""A shadow trial's experiment says whether its challenger passed."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("experiments", sa.Column("challenger_passed", sa.Boolean))
