"""Keeps secrets out of views, messages and declarations.

No engine says which of its values are secrets, so they are found in three ways. A value's name may
tell, as `api_key` does (`names.py`). Inside a text, a label such as `password=` may tell
(`labels.py` and `label_values.py`), or the `@` of an address (`logins.py`). And a secret that was
found once is looked for everywhere else, in each spelling that it may take (`known.py`). A
terminal's colour codes are taken out first (`colours.py`).

Hiding too much does harm as well: `diff` misses what is masked, and `declare` refuses it. So a find
has one of two strengths. A sure secret is hidden wherever it recurs. A text that is only suspected,
such as words under the name `MODEL_KEY`, is hidden where it stands and in messages, but masks no
other field. `guesses.py` tells the two apart. A name that the engine tells its callers is never
masked for reading the same as a secret.

A `Redactor` walks the values of one process, and remembers what it finds (`redactor.py`). Every
search gives stretches of the original text, which are masked together at the end (`spans.py`), so
that no search takes away what another one needs to see.

The service runs this on what any launcher sends. So each search must take time in proportion to the
length of its text: a pattern either has a bound, or cannot start again inside what it has read.
Looking for known secrets is the slowest search by far. `holds_secret` never gets there, since it
stops at the first find.
"""

from launchlink.model.secrets.names import is_secret_name
from launchlink.model.secrets.redactor import Redactor, holds_secret, shows_secret
from launchlink.model.secrets.spans import MASK

__all__ = ["MASK", "Redactor", "holds_secret", "is_secret_name", "shows_secret"]
