# `__init__.py` imports each name from here on first use.

from .argument_text import bytes_text as bytes_text
from .argument_text import pointer_text as pointer_text
from .argument_text import tensor_map_text as tensor_map_text
from .operators import Operand as Operand
from .order import compact_order as compact_order
from .order import expand_order as expand_order
from .reader import read_launch_file as read_launch_file
from .records import Caller as Caller
from .records import CapturedCard as CapturedCard
from .records import CopyEntry as CopyEntry
from .records import CopyKind as CopyKind
from .records import Entry as Entry
from .records import KernelEntry as KernelEntry
from .records import LaunchFile as LaunchFile
from .records import LaunchFileError as LaunchFileError
from .records import LibraryEntry as LibraryEntry
from .records import Mode as Mode
from .writer import write_launch_file as write_launch_file
